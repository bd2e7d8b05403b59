#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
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

/// The real numbers that an option may take.
enum class Range { NotNegative, Positive, BelowOne };

/// Every option's value, still as text. Each failure is an `InputError` that names the option, and
/// the file and line if it came from one.
class Options {
 public:
  /// Starts from the defaults, and takes `given` in order.
  explicit Options(const std::vector<GivenOption>& given);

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

  /// A config file that gives the same run.
  std::string toYaml() const;

 private:
  void take(GivenOption option, const OptionSpec& spec);
  std::size_t indexOfChoice(std::string_view name, const std::vector<const char*>& choices) const;

  std::map<std::string, GivenOption, std::less<>> values_;
};

}  // namespace fermata::trainer
