// Reduces a file to checksums of what it holds, so that equal content compares equal even where the
// bytes differ.

#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata::tools {

struct TensorDigest {
  std::string name;
  std::string checksum;  ///< It covers the type, the shape and the elements.
  bool isScalar = false;
};

struct OutputContent {
  /// The tensors of an npz, safetensors or `torch.save` file, in the file's order.
  std::vector<TensorDigest> tensors;
  std::string checksum;  ///< Of the whole file. It is set only if there are no tensors.
  std::uint64_t size = 0;
  bool isText = false;
  /// Whether another model would hardly give the same file: it has tensors, other binary data or a
  /// fine number.
  bool holdsNumbers = true;
};

/// The readers of the formats throw this, and the file is then compared by its bytes.
class NotThatFormat : public std::exception {};

/// Never runs a pickle. Throws `Stopped`, or `std::system_error` if the file can't be read.
OutputContent contentOf(const Path& path, const StopToken& stop);

}  // namespace fermata::tools
