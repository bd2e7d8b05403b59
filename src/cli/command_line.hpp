// Splits the words of a command line into options and their values.

#pragma once

#include <optional>

#include "cli/options.hpp"

namespace fermata {

/// As in Marian, an option takes all words up to the next option. This only groups the words:
/// `Options` checks names and values, in the same way as those from files. Throws `InputError`.
GivenOptions readFlags(const Command& command, const Words& words);

/// Returns the words after the first "--", for a command that `takesCommand`. Throws `InputError`
/// if there is no "--".
Words innerCommand(const Command& command, const Words& words);

/// Returns the last option of that name, or null.
const GivenOption* lastOf(const GivenOptions& options, std::string_view name);
/// Returns a switch's value, or nothing if it isn't given. `Options` refuses a bad value later.
std::optional<bool> switchIn(const GivenOptions& options, std::string_view name);

}  // namespace fermata
