// Checks, before a command starts its work, that an output file can be written without destroying
// anything. Each check throws an `InputError` that names the option.

#pragma once

#include "cli/options.hpp"
#include "fermata/file_system.hpp"

namespace fermata {

/// Requires that the folder of the option's file exists.
void requireFolderOf(const Options& options, std::string_view name);

/// Refuses a folder, the command's standard input, and any file that is named like a model's. If
/// the output is or will be a regular file, `checkMore` can refuse it for a reason of its own.
void requireSafeOutput(const Options& options, std::string_view name,
                       const std::function<void(const Path&)>& checkMore = {});

}  // namespace fermata
