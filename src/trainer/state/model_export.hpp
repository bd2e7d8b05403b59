// Writes an extra model file from live memory: a best model, a numbered one, or one for a script.

#pragma once

#include <functional>

#include "trainer/state/replica.hpp"

namespace fermata::trainer {

/// Writes the weights to `file`, which is beside `model`, and replaces it atomically. The file is
/// never a link to the published model, because copying over one would then change the other.
/// `beforeRename` gets the new file's checksum just before the rename. The caller must sync the
/// directory. Throws `Stopped` or `std::system_error`.
void exportModel(FileSystem& files, const Path& model, const Path& file, const Replica& replica,
                 const StopToken& stop,
                 const std::function<void(const std::string&)>& beforeRename);

/// Returns a checksum of the weights that `exportModel` would write. Throws `Stopped`.
std::string checksumOfWeights(const Replica& replica, const StopToken& stop);

}  // namespace fermata::trainer
