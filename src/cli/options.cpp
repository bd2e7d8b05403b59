#include "cli/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/number.hpp"
#include "base/text.hpp"

namespace fermata {
namespace {

std::string prefixOf(const GivenOption& option) {
  return option.place.empty() ? "" : option.place + ": ";
}

/// Spells an option's name as the user would write it in that place.
std::string spell(const GivenOption& option, std::string_view name) {
  return fmt::format(fmt::runtime(option.place.empty() ? "--{}" : "'{}'"), name);
}

InputError unknownOption(const Command& command, const GivenOption& option) {
  const std::string nearest = command.nearest(option.name);
  return InputError(fmt::format(
      "{}unknown option {}; {}", prefixOf(option), spell(option, option.name),
      nearest.empty() ? "see --help" : fmt::format("did you mean {}?", spell(option, nearest))));
}

bool isBlank(const GivenOption& option, const OptionSpec& spec) {
  if (spec.isList() && option.place.empty() && option.values == Words{"[]"}) return true;
  const bool mayBeEmptyText = option.place.empty() || spec.isText();
  return option.values.empty() || (!mayBeEmptyText && option.values == Words{""});
}

/// Fills in the value of an option that was given without one. Returns false if the blank unsets
/// the option instead: Marian dumps an option that isn't set as an empty list or text.
bool fillBlank(GivenOption& option, const OptionSpec& spec) {
  if (option.place.empty() && option.values.empty()) {
    if (spec.kind == OptionKind::Flag) option.values = {"true"};
    if (spec.ifBare != nullptr) option.values = {spec.ifBare};
  } else if (spec.byDefault == nullptr) {
    return spec.kind == OptionKind::Flag;
  } else if (spec.isList()) {
    option.values = splitWords(spec.byDefault);
  } else if (spec.isText()) {
    option.values = {""};
  }
  return true;
}

}  // namespace

std::optional<bool> parseBoolean(const std::string& text) {
  bool value = false;
  if (!YAML::convert<bool>::decode(YAML::Node(text), value)) return std::nullopt;
  return value;
}

Options::Options(const Command& command, const GivenOptions& given)
    : command_(&command), given_(given) {
  for (const OptionSpec* spec : command.options()) {
    if (spec->byDefault == nullptr) continue;
    values_[spec->name] = {spec->name,
                           spec->isList() ? splitWords(spec->byDefault) : Words{spec->byDefault}};
  }
  for (const GivenOption& option : given) {
    const OptionSpec* spec = command.find(option.name);
    if (spec == nullptr) throw unknownOption(command, option);
    take(option, *spec);
  }
}

Options Options::with(const GivenOptions& more) const {
  GivenOptions all = given_;
  all.insert(all.end(), more.begin(), more.end());
  return {*command_, all};
}

bool Options::isGiven(std::string_view name) const {
  return has(name) && std::ranges::any_of(
                          given_, [&](const GivenOption& option) { return option.name == name; });
}

std::string_view Options::lastGiven(std::string_view first, std::string_view second) const {
  const auto last = std::find_if(given_.rbegin(), given_.rend(), [&](const GivenOption& option) {
    return (option.name == first || option.name == second) && has(option.name);
  });
  return last != given_.rend() && last->name == second ? second : first;
}

void Options::take(GivenOption option, const OptionSpec& spec) {
  if (isBlank(option, spec) && !fillBlank(option, spec)) {
    values_.erase(spec.name);
    return;
  }
  Words& values = (values_[spec.name] = std::move(option)).values;
  if (values.empty()) throw error(spec.name, "needs a value");
  if (spec.isList()) return;

  const std::string& given = text(spec.name);
  const std::optional<bool> truth = parseBoolean(given);
  if (spec.kind == OptionKind::Flag) {
    if (!truth && given != "0" && given != "1") {
      throw error(spec.name, fmt::format("takes true or false, not '{}'", given));
    }
    values = {truth.value_or(given == "1") ? "true" : "false"};
  } else if (spec.ifBare != nullptr && truth) {
    if (const char* meant = *truth ? spec.ifBare : spec.byDefault) {
      values = {meant};
    } else {
      values_.erase(spec.name);
    }
  }
}

InputError Options::error(std::string_view name, std::string_view what) const {
  const auto found = values_.find(name);
  return InputError(
      fmt::format("{}--{} {}", found == values_.end() ? "" : prefixOf(found->second), name, what));
}

const Words& Options::list(std::string_view name, std::size_t fewest, std::size_t most) const {
  const auto found = values_.find(name);
  if (found == values_.end()) throw error(name, "is required; see --help");
  const Words& values = found->second.values;
  if (values.size() < fewest || values.size() > most) {
    const std::string wanted =
        fewest == most ? std::to_string(most) : fmt::format("{} to {}", fewest, most);
    throw error(name, fmt::format("takes {} value{}, but got '{}'", wanted, most == 1 ? "" : "s",
                                  fmt::join(values, "' '")));
  }
  return values;
}

double Options::real(std::string_view name, Range range, std::size_t index) const {
  const std::string& given = list(name, index + 1, SIZE_MAX)[index];
  const double value = parseNumber<double>(given).value_or(NAN);
  const auto require = [&](bool holds, const char* wanted) {
    if (!holds) throw error(name, fmt::format("takes a number {}, not '{}'", wanted, given));
  };
  // The kernels work in floats, so the limits must hold for the float too.
  using Float = std::numeric_limits<float>;
  const bool fits = value >= 0 && value <= Float::max();
  switch (range) {
    case Range::Any: require(std::abs(value) <= Float::max(), "such as -0.5"); break;
    case Range::NotNegative: require(fits, "of 0 or more"); break;
    case Range::Positive: require(fits && value >= Float::min(), "above 0"); break;
    case Range::BelowOne:
      require(fits && static_cast<float>(value) < 1, "from 0 to below 1");
      break;
  }
  return value;
}

template <class Integer>
Integer Options::integer(std::string_view name, Integer least, Integer most,
                         std::size_t index) const {
  const std::string& given = list(name, index + 1, SIZE_MAX)[index];
  const std::optional<Integer> value = parseNumber<Integer>(given);
  if (!value || *value < least || *value > most) {
    throw error(name,
                fmt::format("takes a whole number from {} to {}, not '{}'", least, most, given));
  }
  return *value;
}

template int Options::integer(std::string_view, int, int, std::size_t) const;
template std::uint64_t Options::integer(std::string_view, std::uint64_t, std::uint64_t,
                                        std::size_t) const;

std::size_t Options::indexOfChoice(std::string_view name,
                                   const std::vector<const char*>& choices) const {
  const auto found = std::ranges::find(choices, text(name));
  if (found == choices.end()) {
    throw error(name, fmt::format("takes {}{}, not '{}'", choices.size() == 1 ? "only " : "one of ",
                                  fmt::join(choices, ", "), text(name)));
  }
  return found - choices.begin();
}

int Options::size(std::string_view name, int least) const {
  return integer(name, least, kLargestSize);
}

std::uint64_t Options::count(std::string_view name) const {
  return integer<std::uint64_t>(name, 0, UINT64_MAX);
}

std::chrono::milliseconds Options::duration(std::string_view name) const {
  return parse(name, parseDuration, text(name));
}

}  // namespace fermata
