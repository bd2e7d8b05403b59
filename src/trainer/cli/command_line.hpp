#pragma once

#include <string>
#include <vector>

#include "trainer/cli/options.hpp"

namespace fermata::trainer {

/// Reads the arguments after the program's name, and the config files that they name.
/// Throws `InputError`.
Options readOptions(std::vector<std::string> arguments);

}  // namespace fermata::trainer
