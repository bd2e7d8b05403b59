// Reads a command's options from its flags and from YAML config files, and writes such files.
#pragma once

#include "cli/options.hpp"

namespace fermata::trainer {

struct Config {
  Options options;
  Words remarks;  ///< Lines for the log, on what was chosen and what has no effect.
};

/// From weakest to strongest, options come from their defaults, the run's last save, config files
/// and flags. A --task comes just before the files or flags that name it. Throws `InputError`.
Config readOptions(const Command& command, const Words& words);

/// A config file that gives the same run. It leaves out what is meant for one start alone.
std::string toYaml(const Options& options);
/// What --dump-config prints.
std::string dumpConfig(const Options& options);

}  // namespace fermata::trainer
