#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/cli/options.hpp"

// What Fermata knows of Marian's options beyond those that a command has itself.
namespace fermata::trainer {

struct MarianOption {
  bool idle = false;  ///< No value of it can affect the result.
  /// Otherwise the values that ask for nothing, parted by "|". "=NAME" is that option's value.
  std::string_view harmless;
};

const std::map<std::string_view, MarianOption>& marianOptions();
/// Null if there is none. It also knows whole families, such as those for BERT.
const MarianOption* findMarianOption(std::string_view name);

/// What a --task stands for, or nothing if there is no such task.
std::vector<GivenOption> optionsOfTask(std::string_view task);

}  // namespace fermata::trainer
