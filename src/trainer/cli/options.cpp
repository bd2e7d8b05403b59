#include "trainer/cli/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <optional>
#include <sstream>

#include "base/number.hpp"
#include "trainer/formats/yaml_text.hpp"
#include "trainer/marian/option_lists.hpp"
#include "trainer/marian/option_values.hpp"

namespace fermata::trainer {
namespace {

std::string prefixOf(const GivenOption& option) {
  return option.place.empty() ? "" : option.place + ": ";
}

/// As the user would write it there.
std::string spell(const GivenOption& option, std::string_view name) {
  return fmt::format(fmt::runtime(option.place.empty() ? "--{}" : "'{}'"), name);
}

InputError unknownOption(const Command& command, const GivenOption& option) {
  const std::string nearest = command.nearest(option.name);
  return InputError(fmt::format(
      "{}unknown option {}; {}", prefixOf(option), spell(option, option.name),
      nearest.empty() ? "see --help" : fmt::format("did you mean {}?", spell(option, nearest))));
}

std::vector<std::string> wordsIn(std::string_view text) {
  std::istringstream words{std::string(text)};
  return {std::istream_iterator<std::string>(words), {}};
}

bool isBlank(const GivenOption& option, const OptionSpec& spec) {
  const bool mayBeEmptyText = option.place.empty() || spec.isText();
  return option.values.empty() ||
         (!mayBeEmptyText && option.values == std::vector<std::string>{""});
}

/// Gives an option without a value the one that this stands for, if any. False if it unsets the
/// option: Marian dumps what isn't set as an empty list or text.
bool fillBlank(GivenOption& option, const OptionSpec& spec) {
  if (option.place.empty()) {
    if (spec.kind == OptionKind::Flag) option.values = {"true"};
    if (spec.ifBare != nullptr) option.values = {spec.ifBare};
  } else if (spec.byDefault == nullptr) {
    return spec.kind == OptionKind::Flag;
  } else if (spec.isList()) {
    option.values = wordsIn(spec.byDefault);
  } else if (spec.isText()) {
    option.values = {""};
  }
  return true;
}

bool meanTheSame(const std::string& a, const std::string& b) {
  const auto numberIn = [](const std::string& text) -> std::optional<double> {
    if (const std::optional<bool> truth = parseBoolean(text)) return *truth ? 1 : 0;
    return parseNumber<double>(text);
  };
  return a == b || (numberIn(a) && numberIn(a) == numberIn(b));
}

}  // namespace

std::optional<bool> parseBoolean(const std::string& text) {
  bool value = false;
  if (!YAML::convert<bool>::decode(YAML::Node(text), value)) return std::nullopt;
  return value;
}

Options::Options(const Command& command, const std::vector<GivenOption>& given)
    : command_(&command), given_(given) {
  for (const OptionSpec* spec : command.options()) {
    if (spec->byDefault == nullptr) continue;
    values_[spec->name] = {spec->name, spec->isList() ? wordsIn(spec->byDefault)
                                                      : std::vector<std::string>{spec->byDefault}};
  }
  for (const GivenOption& option : given) {
    if (const OptionSpec* spec = command.find(option.name)) {
      take(option, *spec);
    } else if (findMarianOption(option.name) != nullptr) {
      marians_[option.name] = option;
    } else {
      throw unknownOption(command, option);
    }
  }
  refuseWhatIsLacked();
}

Options Options::with(const std::vector<GivenOption>& more) const {
  std::vector<GivenOption> all = given_;
  all.insert(all.end(), more.begin(), more.end());
  return {*command_, all};
}

void Options::refuseWhatIsLacked() const {
  std::vector<std::string> refused;
  const auto judge = [&](const GivenOption& option, std::string_view harmless) {
    std::vector<std::string> values = option.values;
    if (values.empty() && option.place.empty()) values = {"true"};
    std::erase(values, "");
    std::istringstream choices(std::string(harmless) + "|");
    for (std::string choice; std::getline(choices, choice, '|');) {
      const std::vector<std::string> wanted =
          wordsIn(choice.starts_with('=') ? text(choice.substr(1)) : choice);
      if (std::equal(values.begin(), values.end(), wanted.begin(), wanted.end(), meanTheSame))
        return;
    }
    refused.push_back(fmt::format("--{}{}{}{}", option.name, option.values.empty() ? "" : " ",
                                  fmt::join(option.values, " "),
                                  option.place.empty() ? "" : " (" + option.place + ")"));
  };
  // The other commands take the type from the model's file.
  for (const char* name : {"type", "optimizer"}) {
    if (command_ == &trainCommand()) judge(values_.at(name), command_->find(name)->byDefault);
  }
  for (const auto& [name, option] : marians_) {
    if (const MarianOption* known = findMarianOption(name); !known->idle)
      judge(option, known->harmless);
  }
  if (!refused.empty()) {
    throw InputError(fmt::format("Fermata doesn't support Marian's {}", fmt::join(refused, ", ")));
  }
}

bool Options::isGiven(std::string_view name) const {
  return has(name) && std::any_of(given_.begin(), given_.end(),
                                  [&](const GivenOption& option) { return option.name == name; });
}

std::string_view Options::lastGiven(std::string_view first, std::string_view second) const {
  const auto last = std::find_if(given_.rbegin(), given_.rend(), [&](const GivenOption& option) {
    return (option.name == first || option.name == second) && has(option.name);
  });
  return last != given_.rend() && last->name == second ? second : first;
}

std::vector<std::string> Options::idle() const {
  std::vector<std::string> names;
  for (const OptionGroup& group : command_->groups) {
    for (const OptionSpec& spec : group.options) {
      if (group.idle && has(spec.name)) names.emplace_back(spec.name);
    }
  }
  for (const auto& [name, option] : marians_) {
    if (findMarianOption(name)->idle) names.push_back(name);
  }
  return names;
}

void Options::take(GivenOption option, const OptionSpec& spec) {
  if (isBlank(option, spec) && !fillBlank(option, spec)) {
    values_.erase(spec.name);
    return;
  }
  std::vector<std::string>& values = (values_[spec.name] = std::move(option)).values;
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

const std::vector<std::string>& Options::list(std::string_view name, std::size_t fewest,
                                              std::size_t most) const {
  const auto found = values_.find(name);
  if (found == values_.end()) throw error(name, "is required; see --help");
  const std::vector<std::string>& values = found->second.values;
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
  const auto found = std::find(choices.begin(), choices.end(), text(name));
  if (found == choices.end()) {
    throw error(name, fmt::format("takes {}{}, not '{}'", choices.size() == 1 ? "only " : "one of ",
                                  fmt::join(choices, ", "), text(name)));
  }
  return found - choices.begin();
}

std::string Options::toYaml() const {
  return toYaml([](const std::string& name) { return !isOneOff(name) && name != "task"; });
}

std::string Options::dump() const {
  const bool full =
      choice<bool>("dump-config", {{"full", true}, {"minimal", false}, {"expand", false}});
  return toYaml([&](const std::string& name) {
    return name != "dump-config" && name != "task" && (full || isGiven(name));
  });
}

std::string Options::toYaml(const std::function<bool(const std::string&)>& wanted) const {
  std::string yaml;
  for (const auto& [name, option] : values_) {
    if (name == "config" || !wanted(name)) continue;
    const OptionSpec& spec = *command_->find(name);
    yaml += name + ":";
    for (const std::string& value : option.values) {
      yaml += spec.isList() ? "\n  - " : " ";
      yaml += spec.isText() ? yamlText(value) : YAML::Dump(YAML::Node(value));
    }
    yaml += "\n";
  }
  return yaml.empty() ? "{}\n" : yaml;
}

}  // namespace fermata::trainer
