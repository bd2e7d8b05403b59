// Holds options as text, to find out which have changed since a checkpoint.

#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fermata::trainer {

/// Maps each option's name to its value as text.
using OptionValues = std::map<std::string, std::string>;

/// Returns the entries of a YAML mapping, with the items of a list joined by spaces. The result is
/// empty if `yaml` is not a mapping.
OptionValues optionValuesOf(const std::string& yaml);

/// Works like `optionValuesOf`, but leaves out the options that may differ between two processes of
/// one run.
OptionValues optionsOfWholeRun(const std::string& yaml);

/// Whether an option applies to only one start. Such an option is neither saved nor taken from a
/// save.
bool isOneOff(std::string_view name);

/// Returns "--NAME is 'NOW' but was 'BEFORE'" for each option that both have with different values.
std::vector<std::string> changedOptions(const OptionValues& before, const OptionValues& now);

}  // namespace fermata::trainer
