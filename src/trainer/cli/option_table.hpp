#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fermata::trainer {

enum class OptionKind {
  Flag,    ///< Bare, or true or false.
  Value,   ///< One number or keyword.
  Values,  ///< One or more.
  Text,    ///< One piece of the user's own text. It may be empty.
  Texts,
  File,  ///< Text that --relative-paths applies to.
  Files,
};

struct OptionSpec {
  const char* name;
  OptionKind kind;
  const char* placeholder;  ///< Stands for the value in the help.
  const char* byDefault;    ///< Null for none. Several values are parted by spaces.
  const char* help;
  char letter = 0;
  const char* ifBare = nullptr;  ///< The value of a `Value` that may be given without one.

  bool isFile() const { return kind == OptionKind::File || kind == OptionKind::Files; }
  bool isText() const { return isFile() || kind == OptionKind::Text || kind == OptionKind::Texts; }
  bool isList() const {
    return kind == OptionKind::Values || kind == OptionKind::Texts || kind == OptionKind::Files;
  }
};

struct OptionGroup {
  const char* title;
  std::span<const OptionSpec> options;
  bool idle = false;  ///< They are accepted only because they can't affect the result.
};

struct Command {
  const char* name;
  const char* introduction;  ///< These two frame its help.
  const char* closing;
  std::vector<OptionGroup> groups;

  /// Those of every group, in order.
  std::vector<const OptionSpec*> options() const;
  /// Null if there is none.
  const OptionSpec* find(std::string_view option) const;
  /// The option that `option` may be a slip for, or nothing.
  std::string nearest(std::string_view option) const;
  std::string help() const;
};

const Command& trainCommand();
const Command& decodeCommand();
const Command& scoreCommand();
const Command& vocabCommand();
const Command& statusCommand();
const Command& drillCommand();
/// `fermata run`.
const Command& runWorkersCommand();

/// The groups that several commands have.
OptionGroup generalOptions();
OptionGroup deviceOptions();
OptionGroup modelOptions();
OptionGroup searchOptions();
OptionGroup sentencePieceOptions();

}  // namespace fermata::trainer
