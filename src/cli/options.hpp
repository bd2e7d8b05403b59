// Holds the values of a command's options, and converts each to the type that it should have.

#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <utility>

#include "cli/command.hpp"
#include "fermata/schedule.hpp"

namespace fermata {

/// An option as the user gave it.
struct GivenOption {
  std::string name;
  Words values;
  std::string place;  ///< "FILE:LINE", or empty for the command line.
};
using GivenOptions = std::vector<GivenOption>;

/// Reads any of YAML's spellings of a boolean: true, True, yes, on and so on.
std::optional<bool> parseBoolean(const std::string& text);

/// The real numbers that an option may take.
enum class Range { Any, NotNegative, Positive, BelowOne };

/// The upper limit of an option that gives a size, such as a width or a number of sentences.
inline constexpr int kLargestSize = 1 << 20;

/// Each failure is an `InputError` that names the option, and the file and line if it came from a
/// file. It borrows the command.
class Options {
 public:
  /// Starts from the defaults, and applies `given` in order, so that later values win.
  Options(const Command& command, const GivenOptions& given);
  /// Returns a copy of these options, overridden by `more`.
  Options with(const GivenOptions& more) const;

  const Command& command() const { return *command_; }
  /// Returns every option that has a value, by name.
  const std::map<std::string, GivenOption, std::less<>>& values() const { return values_; }
  /// Returns false for an option that wasn't given and has no default.
  bool has(std::string_view name) const { return values_.contains(name); }
  /// Whether the user chose the option's value, on the command line or in a file.
  bool isGiven(std::string_view name) const;
  /// For an option with two names, returns the name that was given last, or else `first`.
  std::string_view lastGiven(std::string_view first, std::string_view second) const;

  /// Requires from `fewest` to `most` values.
  const Words& list(std::string_view name, std::size_t fewest, std::size_t most) const;
  const std::string& text(std::string_view name) const { return list(name, 1, 1).front(); }
  bool flag(std::string_view name) const { return has(name) && text(name) == "true"; }
  double real(std::string_view name, Range range, std::size_t index = 0) const;
  template <class Integer>
  Integer integer(std::string_view name, Integer least, Integer most, std::size_t index = 0) const;
  int size(std::string_view name, int least = 1) const;
  std::uint64_t count(std::string_view name) const;
  std::chrono::milliseconds duration(std::string_view name) const;

  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<const char*, T>> choices) const {
    std::vector<const char*> names;
    for (const auto& [spelling, meaning] : choices) names.push_back(spelling);
    return choices.begin()[indexOfChoice(name, names)].second;
  }

  /// Returns `parser(text)`, where `text` is the option's value or a part of it. The parser's
  /// `InputError` gains the option's name.
  template <class Parser>
  auto parse(std::string_view name, Parser parser, std::string_view text) const {
    try {
      return parser(text);
    } catch (const InputError& fault) {
      throw error(name, std::string("has a bad value: ") + fault.what());
    }
  }

  /// Makes the error "--NAME `what`".
  InputError error(std::string_view name, std::string_view what) const;

 private:
  void take(GivenOption option, const OptionSpec& spec);
  std::size_t indexOfChoice(std::string_view name, const std::vector<const char*>& choices) const;

  const Command* command_;
  GivenOptions given_;
  std::map<std::string, GivenOption, std::less<>> values_;
};

}  // namespace fermata
