// Writes the first lines of Marian's log, from which pipelines read a run's version and options.

#pragma once

#include <string>

#include "cli/command.hpp"

namespace fermata::trainer {

void logMarianHeader(const Words& arguments, const std::string& optionsYaml,
                     const Reporter& reporter);

}  // namespace fermata::trainer
