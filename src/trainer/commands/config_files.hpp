// Reads a command's options from its flags and from YAML config files, and writes such files.

#pragma once

#include "cli/options.hpp"

namespace fermata::trainer {

struct Config {
  Options options;
  Words remarks;  ///< Lines for the log, on what was chosen and what has no effect.
};

/// Reads the options. From lowest to highest priority, they come from their defaults, the run's
/// last save, the model file that it goes on from, config files and flags. A --task comes just
/// below the files or flags that name it. Throws `InputError`.
Config readOptions(const Command& command, const Words& words);

/// Returns a config file for the same run. It leaves out options that apply to only one start.
std::string toYaml(const Options& options);
/// Returns the text that --dump-config prints.
std::string dumpConfig(const Options& options);

}  // namespace fermata::trainer
