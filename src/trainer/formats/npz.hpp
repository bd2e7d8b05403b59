#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

// NumPy's npz: a zip file of `.npy` arrays. Names here lack that ending.
namespace fermata::trainer {

struct ArrayForm {
  std::string type;  ///< As NumPy spells it: "<f4", say.
  std::vector<std::uint64_t> shape;

  std::string describe() const;
  bool operator==(const ArrayForm&) const = default;
};

inline ArrayForm floatMatrix(std::uint64_t rows, std::uint64_t cols) {
  return {"<f4", {rows, cols}};
}

using ByteVisitor = std::function<void(Bytes)>;

/// Writes without compressing, seeking or copying, and the same bytes for the same arrays.
class NpzWriter {
 public:
  explicit NpzWriter(ByteSink& sink) : sink_(sink) {}

  /// `content` shows the array's bytes to its argument, in order. It is called twice, since a
  /// member's CRC stands before its data.
  void add(const std::string& name, const ArrayForm& form,
           const std::function<void(const ByteVisitor&)>& content);
  void add(const std::string& name, const ArrayForm& form, Bytes content);
  void finish();

 private:
  void emit(Bytes bytes);

  ByteSink& sink_;
  std::uint64_t offset_ = 0;
  std::uint64_t members_ = 0;
  std::string directory_;
};

/// Throws `Stopped`, what the file system throws, or an `InputError` that names the file.
class NpzReader {
 public:
  NpzReader(FileSystem& files, const Path& file, const StopToken& stop);
  ~NpzReader();

  bool has(const std::string& name) const;
  /// Shows the bytes of an array, which must have the form `expected`, in order.
  void read(const std::string& name, const ArrayForm& expected, const ByteVisitor& visit);
  /// An array of bytes, up to its first NUL.
  std::string readText(const std::string& name);
  /// Reads every member, and so checks its CRC.
  void verify();

 private:
  class Archive;
  class Member;
  std::unique_ptr<Archive> archive_;
};

}  // namespace fermata::trainer
