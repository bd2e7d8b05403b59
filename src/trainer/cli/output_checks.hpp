#pragma once

#include "trainer/cli/options.hpp"

// Checks that keep one of a command's files from being written over another, whether that exists
// yet or not. Each throws an `InputError` that names the option.
namespace fermata::trainer {

/// For a file that is to be written.
void requireFolderOf(const Options& options, std::string_view name);
/// It must not be a file that another option names, nor standard input, nor one of any model's run.
/// Two logs may share one.
void requireSafeOutput(const Options& options, std::string_view name);
/// For an input of training: none of its files may be one that the run writes.
void requireApartFromRun(const Options& options, std::string_view name);

}  // namespace fermata::trainer
