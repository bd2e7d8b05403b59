#pragma once

#include <string>
#include <vector>

#include "trainer/cli/options.hpp"

namespace fermata::trainer {

struct Invocation {
  Options options;
  std::vector<std::string> remarks;  ///< For the log.
  std::vector<std::string> command;  ///< What follows "--", for `drill` and `run`.
};

/// The one that the arguments after the program's name are for.
const Command& commandOf(const std::vector<std::string>& arguments);

/// Takes the words from the first "--" on out of `words`, and gives those after it. Throws
/// `InputError` if there is none, unless they ask for help.
std::vector<std::string> takeInnerCommand(const Command& command, std::vector<std::string>& words);

/// Groups words by their options. Throws `InputError`.
std::vector<GivenOption> readFlags(const Command& command, std::vector<std::string> words);

/// Reads the arguments after the program's name. From weakest to strongest, options come from their
/// defaults, the run's last save, config files and flags; a task comes just before the files or
/// flags that name it. Throws `InputError`.
Invocation readOptions(std::vector<std::string> arguments);

}  // namespace fermata::trainer
