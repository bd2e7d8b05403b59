#pragma once

#include <string>
#include <vector>

#include "trainer/cli/options.hpp"

namespace fermata::trainer {

struct Invocation {
  Options options;
  std::vector<std::string> remarks;  ///< For the log.
  std::vector<std::string> command;  ///< What follows "--", for `drill`.
};

/// Reads the arguments after the program's name. From weakest to strongest, options come from their
/// defaults, the run's last save, config files and flags; a task comes just before the files or
/// flags that name it. Throws `InputError`.
Invocation readOptions(std::vector<std::string> arguments);

}  // namespace fermata::trainer
