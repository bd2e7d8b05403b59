// Checks that a command won't write one of its files over another, whether that exists yet or not.
// Each check throws an `InputError` that names the option.

#pragma once

#include "cli/output_checks.hpp"

namespace fermata::trainer {

/// Calls `requireSafeOutput`, and also refuses a file that another option names, or that belongs to
/// the run of a model that an option names. The two logs may share a file.
void requireOutputApart(const Options& options, std::string_view name);

/// Checks an input of training. None of its files may be one that the run writes.
void requireApartFromRun(const Options& options, std::string_view name);

}  // namespace fermata::trainer
