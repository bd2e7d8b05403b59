// Finds the files that a drilled command leaves in its folder, and computes their checksums.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/drill/drill_config.hpp"

namespace fermata::tools {

/// Maps the path of each file to its stamp or its checksum.
using Fingerprints = std::map<std::string, std::string>;

/// Returns the size and time of each file in `folder`, which is enough to see that work has been
/// done. Logs and empty files are left out, since a wrapper may make those before the program
/// starts.
Fingerprints fileStampsIn(const Path& folder);

/// Returns the files that the user listed, or else those that the command names, or else all files.
/// Logs are left out unless they are listed. Throws `InputError` if a listed file is missing from
/// the undisturbed run's `folder`, or if there is no file to compare.
std::vector<Path> outputsToCompare(const DrillConfig& config, const Path& folder);

/// Returns the checksums of the `outputs` that exist. For a folder, it includes all files in it.
Fingerprints checksumsOf(const std::vector<Path>& outputs, const Path& folder,
                         const StopToken& stop);

}  // namespace fermata::tools
