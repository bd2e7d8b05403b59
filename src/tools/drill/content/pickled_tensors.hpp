// Finds the PyTorch tensors and NumPy arrays in a pickle.

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tools/drill/content/output_content.hpp"

namespace fermata::tools {

/// Returns the bytes of the storage that has this key. It is empty for a pickle on its own.
using StorageReader = std::function<std::string(const std::string& key)>;

/// Sets the tensors of `content`, each named by the keys that lead to it. If there are none, it
/// sets a checksum of the values, which doesn't depend on which of them are shared. Throws
/// `Stopped` or `NotThatFormat`.
void readPickle(std::string_view bytes, const StorageReader& storage, const StopToken& stop,
                OutputContent& content);

}  // namespace fermata::tools
