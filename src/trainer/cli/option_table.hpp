#pragma once

#include <span>
#include <string>
#include <string_view>

namespace fermata::trainer {

enum class OptionKind {
  Flag,    ///< Bare, or true or false.
  Value,   ///< One number or keyword.
  Values,  ///< One or more.
  Text,    ///< One piece of the user's own text, such as a path. It may be empty.
  Texts,
};

struct OptionSpec {
  const char* name;
  OptionKind kind;
  const char* placeholder;  ///< Stands for the value in the help.
  const char* byDefault;    ///< Null for none. Several values are parted by spaces.
  const char* help;
  char letter = 0;
  const char* ifBare = nullptr;  ///< The value of a `Value` that may be given without one.

  bool isList() const { return kind == OptionKind::Values || kind == OptionKind::Texts; }
  bool isText() const { return kind == OptionKind::Text || kind == OptionKind::Texts; }
};

struct OptionGroup {
  const char* title;
  std::span<const OptionSpec> options;
};

std::span<const OptionGroup> optionGroups();
/// Those of every group, in order.
std::span<const OptionSpec> allOptions();
/// Those that are accepted only because they can't affect the result.
std::span<const OptionSpec> idleOptions();

/// Null if there is none.
const OptionSpec* findOption(std::string_view name);

/// Whether Marian has this option, and Fermata doesn't.
bool isUnsupportedMarianOption(std::string_view name);

/// The option that `name` may be a slip for, or nothing.
std::string nearestOption(std::string_view name);

std::string helpText();

}  // namespace fermata::trainer
