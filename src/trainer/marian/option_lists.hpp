// Lists the options of Marian that a command doesn't have, and says which are accepted or refused.

#pragma once

#include <map>

#include "cli/options.hpp"
#include "fermata/file_system.hpp"

namespace fermata::trainer {

struct MarianOption {
  std::string_view whyIdle;  ///< Why no value can affect the result. It is empty if a value can.
  /// Otherwise, the values that ask for no missing feature, separated by "|".
  std::string_view harmless;
  /// Unless it is empty, any value is harmless while this other option has its default.
  std::string_view onlyWith;
};

const std::map<std::string_view, MarianOption>& marianOptions();

/// Returns null for an unknown name. It also knows whole families, such as the options for BERT.
const MarianOption* findMarianOption(std::string_view name);

/// Works like `options.with(more)`, but `more` may also have options of Marian's that the command
/// lacks. All that ask for a missing feature are refused in one `InputError`. The names of the
/// given options that can't affect the result are added to `idle`.
Options withMarianOptions(const Options& options, const GivenOptions& more, Words& idle);

/// Returns the options in a model file's description that `command` or Marian knows.
GivenOptions describedOptions(const Command& command, const std::string& yaml, const Path& file);

/// Returns the options that a --task stands for, or none if there is no such task.
GivenOptions optionsOfTask(std::string_view task);

}  // namespace fermata::trainer
