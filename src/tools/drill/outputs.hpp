// Finds the files that a drilled command has left in its folder, and reads their content.

#pragma once

#include <map>
#include <string>

#include "tools/drill/content/output_content.hpp"
#include "tools/drill/drill_config.hpp"
#include "tools/drill/job_event.hpp"

namespace fermata::tools {

struct Output {
  std::string path;  ///< Where it really is, relative to the folder.
  OutputContent content;
  Seconds age{0};        ///< How long before the newest output it was written.
  bool isNamed = false;  ///< --compare names this very file.
};

struct Outputs {
  /// A stop changes the numbers of a store's checkpoints, so only the newest counts, as "@newest".
  std::map<std::string, Output> files;
  std::vector<std::string> ignored;  ///< Logs, and what --ignore names.
};

/// Reads what --compare names, or else everything. Throws `Stopped` or `std::system_error`.
Outputs readOutputs(const DrillConfig& config, const Path& folder, const StopToken& stop);

/// Throws `InputError` if an undisturbed run lacks a path of --compare, or has left nothing.
void requireOutputs(const DrillConfig& config, const Outputs& outputs, const Path& folder);

}  // namespace fermata::tools
