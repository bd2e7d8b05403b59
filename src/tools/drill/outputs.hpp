#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/drill/drill_config.hpp"

// What a drilled command leaves in its folder.
namespace fermata::tools {

/// By the path within the folder.
using FileMarks = std::map<std::string, std::string>;

/// The size and time of the files in `folder`: enough to see that work has been done. Logs and
/// empty files are left out, since a wrapper may make those before the program starts.
FileMarks glanceAt(const Path& folder);

/// Those that the user listed; or else the files that the command names; or else all files. Unless
/// they are listed, logs are left out. Throws `InputError` if a listed one is missing from the
/// undisturbed run's `folder`, or there is none.
std::vector<Path> outputsToCompare(const DrillConfig& config, const Path& folder);

/// The checksums of those `outputs` that exist, and of all files in any that is a folder.
FileMarks checksumsOf(const std::vector<Path>& outputs, const Path& folder, const StopToken& stop);

}  // namespace fermata::tools
