// Describes a command of the `fermata` program: its options, its help, and the function that runs
// it.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/reporter.hpp"
#include "fermata/signals.hpp"
#include "fermata/stop.hpp"

namespace fermata {

enum class OptionKind {
  Flag,       ///< A switch, which is given bare, or with true or false.
  Value,      ///< One number or keyword.
  Values,     ///< One or more numbers or keywords.
  Text,       ///< One piece of the user's own text. It may be empty.
  Texts,      ///< One or more pieces of text.
  Arguments,  ///< Text for another program. It is the next word, even if that starts with a dash.
  File,       ///< A path, which --relative-paths applies to.
  Files,      ///< One or more paths.
};

/// One row in a command's table of options.
struct OptionSpec {
  const char* name;
  OptionKind kind;
  const char* placeholder;  ///< Stands for the value in the help.
  const char* byDefault;    ///< The default, or null. Spaces separate several values.
  const char* help;
  char letter = 0;
  const char* ifBare = nullptr;  ///< The value of a `Value` that may be given without one.

  bool isFile() const { return kind >= OptionKind::File; }
  bool isText() const { return kind >= OptionKind::Text; }
  bool isList() const {
    return kind == OptionKind::Values || kind == OptionKind::Texts || kind == OptionKind::Files;
  }
};

inline constexpr OptionSpec kHelpOption{"help",  OptionKind::Flag,           "",
                                        nullptr, "Print this help and exit", 'h'};

/// The options under one heading of the help.
struct OptionGroup {
  const char* title;
  std::vector<OptionSpec> options;
  bool idle = false;  ///< These options are accepted only because they can't affect the result.
};

using Words = std::vector<std::string>;
struct Command;

/// What the function of a command is given.
struct Invocation {
  const Command& command;
  Words words;  ///< The arguments after the command's name.
  SignalHandlers& handlers;
  StopSource& stop;
  Reporter& reporter;    ///< It logs to standard error. A command may replace it with its own.
  bool byAlias = false;  ///< The program was started under the command's alias.
};

/// An entry in the program's table of commands.
struct Command {
  std::string_view name;
  const char* introduction;  ///< The help starts with this text, and ends with `closing`.
  const char* closing;
  std::vector<OptionGroup> groups;
  /// Returns the exit status. An exception is logged, and `exitStatusFor` sets the status.
  std::function<int(Invocation&)> run;
  const char* positional = nullptr;  ///< The option whose value may be given without its name.
  bool takesCommand = false;         ///< The words after "--" are another program's command line.
  bool holdsSignals = false;         ///< Signals are held until `run` calls `SignalHandlers::obey`.
  std::string_view alias;  ///< A link of this name to the program runs this command by default.

  /// Returns the options of all groups, in order.
  std::vector<const OptionSpec*> options() const;
  /// Returns null if the command has no such option.
  const OptionSpec* find(std::string_view option) const;
  /// Returns the name of the option that `option` may be a typing mistake for, or an empty text.
  std::string nearest(std::string_view option) const;
  std::string help() const;
};

}  // namespace fermata
