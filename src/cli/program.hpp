// Implements `main`: finds the command that the arguments name, runs it, and reports its error.

#pragma once

#include <span>

#include "cli/command.hpp"

namespace fermata {

/// Removes the command's name from the front of `words`. Without a name, the command is the first
/// of the table. Throws `InputError` if the first word is neither a name nor an option.
const Command& takeCommand(std::span<const Command> table, Words& words);

/// Returns an error's message for the log.
std::string describeError(const std::exception& error);

/// Catches signals for the rest of the process's life, and only then calls `makeTable`. Returns the
/// exit status.
int runMain(std::vector<Command> (*makeTable)(), int argc, char** argv);

/// Keeps `object` for good, and makes the program exit without running exit handlers. The kernel
/// frees memory and a GPU at once, where destructors would free them piece by piece.
void leaveToKernel(std::shared_ptr<void> object);

}  // namespace fermata
