#include "cli/command_line.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace fermata {
namespace {

/// An option has one or two dashes and then a letter. So "-" and "-0.5" are values.
bool isOption(std::string_view word) {
  const std::size_t dashes = word.find_first_not_of('-');
  return (dashes == 1 || dashes == 2) &&
         std::isalpha(static_cast<unsigned char>(word[dashes])) != 0;
}

/// Reads "--name", "--name=VALUE", "-n" or "-nVALUE".
GivenOption optionIn(const Command& command, const std::string& word) {
  if (word.starts_with("--")) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) return {word.substr(2)};
    return {word.substr(2, equals - 2), {word.substr(equals + 1)}};
  }
  if (command.find(word.substr(1)) != nullptr)
    throw InputError(fmt::format("unknown option {0}; did you mean -{0}?", word));
  for (const OptionSpec* spec : command.options()) {
    if (spec->letter == word[1])
      return {spec->name, word.size() > 2 ? Words{word.substr(2)} : Words()};
  }
  throw InputError(fmt::format("unknown option {}; see --help", word));
}

bool takesAnyWord(const Command& command, const GivenOption& option) {
  const OptionSpec* spec = command.find(option.name);
  return spec != nullptr && spec->kind == OptionKind::Arguments && option.values.empty();
}

/// If the command has a positional option, a switch takes no word, and another option takes one.
bool takesValue(const Command& command, const GivenOption& option) {
  if (command.positional == nullptr) return true;
  const OptionSpec* spec = command.find(option.name);
  return spec != nullptr && spec->kind != OptionKind::Flag && option.values.empty();
}

}  // namespace

GivenOptions readFlags(const Command& command, const Words& words) {
  GivenOptions flags;
  bool takesValues = false;  // Whether a word can belong to the last option. "--" ends that.
  for (const std::string& word : words) {
    const bool isVerbatim = takesValues && takesAnyWord(command, flags.back());
    if (word == "--" && !isVerbatim) {
      if (command.takesCommand) break;
      takesValues = false;
    } else if (isOption(word) && !isVerbatim) {
      flags.push_back(optionIn(command, word));
      takesValues = true;
    } else if (takesValues && takesValue(command, flags.back())) {
      flags.back().values.push_back(word);
    } else if (command.positional != nullptr) {
      flags.push_back({command.positional, {word}});
    } else {
      throw InputError(fmt::format("'{}' belongs to no option; see --help", word));
    }
  }
  return flags;
}

Words innerCommand(const Command& command, const Words& words) {
  const auto dashes = std::ranges::find(words, "--");
  if (dashes != words.end()) return {dashes + 1, words.end()};
  throw InputError(fmt::format("give the command to {} after '--'; see --help", command.name));
}

const GivenOption* lastOf(const GivenOptions& options, std::string_view name) {
  const auto found = std::find_if(options.rbegin(), options.rend(),
                                  [&](const auto& option) { return option.name == name; });
  return found == options.rend() ? nullptr : &*found;
}

std::optional<bool> switchIn(const GivenOptions& options, std::string_view name) {
  const GivenOption* option = lastOf(options, name);
  if (option == nullptr) return std::nullopt;
  return option->values.empty() ||
         parseBoolean(option->values[0]).value_or(option->values[0] == "1");
}

}  // namespace fermata
