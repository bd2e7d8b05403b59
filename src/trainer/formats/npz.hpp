// This file reads and writes NumPy's npz format, which is a zip file of `.npy` arrays. Array names
// in this interface don't include the `.npy` extension.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"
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

/// Writes an npz file without compressing, seeking or copying. The same arrays give the same bytes.
class NpzWriter {
 public:
  explicit NpzWriter(ByteSink& sink) : sink_(sink) {}

  /// `content` must pass the array's bytes to its argument, in order. It is called twice, because a
  /// zip member's CRC comes before its data.
  void add(const std::string& name, const ArraySpec& form,
           const std::function<void(const ByteVisitor&)>& content);
  void add(const std::string& name, const ArraySpec& form, Bytes content);
  void finish();

 private:
  void emit(Bytes bytes);

  ByteSink& sink_;
  std::uint64_t offset_ = 0;
  std::uint64_t members_ = 0;
  std::string directory_;
};

/// Reads an npz file. Throws `Stopped`, the file system's errors, or an `InputError` that names the
/// file.
class NpzReader {
 public:
  NpzReader(FileSystem& files, const Path& file, const StopToken& stop);
  ~NpzReader();

  bool has(const std::string& name) const;
  /// Passes the bytes of an array to `visit`, in order. Its type and shape must match `expected`.
  void read(const std::string& name, const ArraySpec& expected, const ByteVisitor& visit);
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
