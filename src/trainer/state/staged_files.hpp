// Replaces the published files as a set. Under --checkpoint-dir they may be all that is left of a
// run, so no kill may leave a part of two saves there.

#pragma once

#include <string>

#include "fermata/file_system.hpp"

namespace fermata::trainer {

/// Returns where a generation's `file` waits beside the model until the whole set is there. The
/// progress file must be staged last, and after a sync of the folder.
Path stagedPath(const Path& model, const std::string& file);

/// Renames the staged files to their published names, the model first and the progress file last.
void placeStagedFiles(FileSystem& files, const Path& model);

/// Finishes with the files that a kill has left staged. It places them if the published model is
/// already theirs, and otherwise removes them. Throws `Stopped` or `std::system_error`.
void settleStagedFiles(FileSystem& files, const Path& model, const StopToken& stop);

}  // namespace fermata::trainer
