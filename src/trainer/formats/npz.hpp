// This file reads and writes NumPy's npz format, which is a zip file of `.npy` arrays. Array names
// in this interface don't include the `.npy` extension.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fermata/file_content.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

struct ArraySpec {
  std::string type;  ///< The element type in NumPy's notation, such as "<f4".
  std::vector<std::uint64_t> shape;

  std::string describe() const;
  bool operator==(const ArraySpec&) const = default;
};

inline ArraySpec floatMatrix(std::uint64_t rows, std::uint64_t cols) {
  return {"<f4", {rows, cols}};
}

using ByteVisitor = std::function<void(Bytes)>;

/// Lays out an npz file without compressing or copying, so that lanes can write it in one pass. The
/// same arrays give the same bytes.
class NpzWriter {
 public:
  /// Borrows `data`, which is in the host's memory unless there is a `device`.
  void add(const std::string& name, const ArraySpec& form, Bytes data,
           DeviceMemory* device = nullptr, FileContent::Inspector inspect = {});
  /// This overload keeps its own copy of the bytes.
  void addCopy(const std::string& name, const ArraySpec& form, Bytes data);
  FileContent finish();

 private:
  class Member;

  FileContent content_;
  std::uint64_t offset_ = 0;
  std::vector<std::shared_ptr<Member>> members_;
};

/// Reads an npz file. Throws `Stopped`, the file system's errors, or an `InputError` that names the
/// file.
class NpzReader {
 public:
  NpzReader(FileSystem& files, const Path& file, const StopToken& stop);
  ~NpzReader();

  bool has(const std::string& name) const;
  ArraySpec specOf(const std::string& name);
  /// Passes the bytes of an array to `visit`, in order. Its type and shape must match `expected`.
  void read(const std::string& name, const ArraySpec& expected, const ByteVisitor& visit);
  /// Returns where the bytes of an array start in the file, or nothing if they are compressed. It
  /// checks the type and shape as `read` does, but no CRC.
  std::optional<std::uint64_t> locate(const std::string& name, const ArraySpec& expected);
  /// Returns an array of bytes as text, up to its first NUL.
  std::string readText(const std::string& name);
  /// Reads every member, and so checks its CRC.
  void verify();

 private:
  class Archive;
  class Member;
  std::unique_ptr<Archive> archive_;
};

}  // namespace fermata::trainer
