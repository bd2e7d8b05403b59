// Describes a file as a list of places in memory, so that several threads can write or read it, and
// a snapshot can copy it. The memory may be a GPU's.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

/// Gives access to memory that the host can't address, such as a GPU's. The host implements it, and
/// it must outlive every save or load that uses it. Several threads call it at once. Each call
/// returns when its work is done, and reports a failure by throwing.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  /// Waits for the work that is queued on the device. It is called before a series of the calls
  /// below, which then need not wait for any other work.
  virtual void synchronize() = 0;
  /// Returns host memory that suits the two copies below, such as pinned memory.
  virtual std::shared_ptr<std::byte> allocateBuffer(std::size_t size) = 0;
  /// The host's side of each copy lies within a buffer from `allocateBuffer`.
  virtual void download(const void* from, std::span<std::byte> to) = 0;
  virtual void upload(Bytes from, void* to) = 0;
  /// Returns a copy in the device's own memory, or null if there is no room to spare.
  virtual std::shared_ptr<const std::byte> snapshot(const void* /*from*/, std::size_t /*size*/) {
    return nullptr;
  }
};

/// The content of a file, as a sequence of parts. One thread at a time may change it.
class FileContent {
 public:
  /// Sees each byte of a part once in each write, in pieces, on several threads and in any order.
  /// `offset` is the piece's place in the part. An exception ends the write.
  using Inspector = std::function<void(std::uint64_t offset, Bytes piece)>;

  struct Part {
    std::uint64_t size = 0;
    const std::byte* data = nullptr;
    DeviceMemory* device = nullptr;  ///< It is null for the host's memory.
    /// If this is set, it keeps `data` alive and unchanged, so a snapshot need not copy it.
    std::shared_ptr<const void> owner = {};
    Inspector inspect = {};
    std::function<std::string()> compute = {};  ///< If this is set, there is no `data`.
  };

  FileContent() = default;
  /// These two let a call give a span of bytes, or a text, as a file's content.
  template <class Byte, std::size_t Size>
  FileContent(std::span<Byte, Size> memory) {
    append(Bytes(memory));
  }
  FileContent(std::string text) { append(std::move(text)); }

  /// Adds memory, which is borrowed. All of a save's memory that isn't the host's must be on one
  /// `device`, or on devices that can use each other's buffers.
  FileContent& append(Bytes memory, DeviceMemory* device = nullptr, Inspector inspect = {});
  /// Adds text, which the content then owns.
  FileContent& append(std::string text);
  /// Adds `size` bytes that depend on other parts, such as a header with a CRC. In each write,
  /// `compute` is called once the next part and all earlier ones have been inspected. It may run on
  /// any thread, and at the same time as another part's.
  FileContent& appendComputed(std::size_t size, std::function<std::string()> compute);

  std::uint64_t size() const;

  std::vector<Part> parts;
};

/// A range of a file, and the memory that it is read into.
struct ReadTarget {
  std::uint64_t offset = 0;
  std::span<std::byte> memory = {};
  DeviceMemory* device = nullptr;  ///< It is null for the host's memory.
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
