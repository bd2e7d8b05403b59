#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fermata::trainer {

/// Names with their values as text, for telling what has changed since a checkpoint.
using OptionValues = std::map<std::string, std::string>;

/// The entries of a YAML mapping, with the items of a list joined by spaces. Anything else has
/// none.
OptionValues optionValuesOf(const std::string& yaml);

/// The same for a run's options, less those in which two of its processes may differ.
OptionValues optionsOfWholeRun(const std::string& yaml);

/// Whether an option is meant for one start, so that it is neither saved nor taken from a save.
bool isOneOff(std::string_view name);

/// "--NAME is 'NOW' but was 'BEFORE'" for each option that both have, with different values.
std::vector<std::string> changedOptions(const OptionValues& before, const OptionValues& now);

}  // namespace fermata::trainer
