// Writes an extra model file: a best model, a numbered one, or one for a script.

#pragma once

#include <functional>

#include "trainer/state/replica.hpp"

namespace fermata::trainer {

/// Returns the model file of the live weights. Writing it throws if they aren't finite.
FileContent modelToExport(const Replica& replica);

/// Writes a model to `file`, which is beside `model`, and replaces it atomically. The file is
/// never a link to the published model, because copying over one would then change the other.
/// `beforeRename` gets the new file's checksum just before the rename. The caller must sync the
/// directory. Throws `Stopped` or `std::system_error`.
void exportModel(FileSystem& files, const Path& model, const Path& file, const FileContent& content,
                 int lanes, const StopToken& stop,
                 const std::function<void(const std::string&)>& beforeRename);

/// Returns a checksum of the weights in `modelToExport`. Throws `Stopped`.
std::string checksumOfWeights(const Replica& replica, const StopToken& stop);

}  // namespace fermata::trainer
