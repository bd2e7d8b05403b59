#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fermata/errors.hpp"
#include "trainer/cli/option_table.hpp"

namespace fermata::trainer {

/// An option as the user gave it.
struct GivenOption {
  std::string name;
  std::vector<std::string> values;
  std::string place;  ///< "FILE:LINE", or empty for the command line.
};

/// YAML's spellings: true, True, yes, on and so on.
std::optional<bool> parseBoolean(const std::string& text);

/// The real numbers that an option may take.
enum class Range { Any, NotNegative, Positive, BelowOne };

/// Every option's value, still as text. Each failure is an `InputError` that names the option, and
/// the file and line if it came from one.
class Options {
 public:
  /// Starts from the defaults, and takes `given` in order. All that asks for something of Marian's
  /// that Fermata lacks is refused in one message.
  Options(const Command& command, const std::vector<GivenOption>& given);

  const Command& command() const { return *command_; }
  /// Whether the user chose its value, in any way.
  bool isGiven(std::string_view name) const;
  /// Of two names for one option, the one that was given last, or else the first.
  std::string_view lastGiven(std::string_view first, std::string_view second) const;
  /// Those that were given, and can't affect the result.
  std::vector<std::string> idle() const;
  /// These options, and then `more`.
  Options with(const std::vector<GivenOption>& more) const;

  /// False for an option that wasn't given and has no default.
  bool has(std::string_view name) const { return values_.contains(name); }
  /// Requires from `fewest` to `most` values.
  const std::vector<std::string>& list(std::string_view name, std::size_t fewest,
                                       std::size_t most) const;

  const std::string& text(std::string_view name) const { return list(name, 1, 1).front(); }
  bool flag(std::string_view name) const { return has(name) && text(name) == "true"; }
  double real(std::string_view name, Range range, std::size_t index = 0) const;

  template <class Integer>
  Integer integer(std::string_view name, Integer least, Integer most, std::size_t index = 0) const;

  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<const char*, T>> choices) const {
    std::vector<const char*> names;
    for (const auto& [spelling, meaning] : choices) names.push_back(spelling);
    return choices.begin()[indexOfChoice(name, names)].second;
  }

  InputError error(std::string_view name, std::string_view what) const;

  /// A config file that gives the same run. It leaves out what is meant for one start alone.
  std::string toYaml() const;
  /// What --dump-config prints.
  std::string dump() const;

 private:
  void take(GivenOption option, const OptionSpec& spec);
  std::size_t indexOfChoice(std::string_view name, const std::vector<const char*>& choices) const;

  void refuseWhatIsLacked() const;
  std::string toYaml(const std::function<bool(const std::string&)>& wanted) const;

  const Command* command_;
  std::vector<GivenOption> given_;
  std::map<std::string, GivenOption, std::less<>> values_;
  std::map<std::string, GivenOption, std::less<>> marians_;
};

}  // namespace fermata::trainer
