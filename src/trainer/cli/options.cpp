#include "trainer/cli/options.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <optional>
#include <sstream>

#include "trainer/formats/number.hpp"

namespace fermata::trainer {
namespace {

std::string prefixOf(const GivenOption& option) {
  return option.place.empty() ? "" : option.place + ": ";
}

/// As the user would write it there.
std::string spell(const GivenOption& option, std::string_view name) {
  return fmt::format(fmt::runtime(option.place.empty() ? "--{}" : "'{}'"), name);
}

InputError unknownOption(const GivenOption& option) {
  const std::string nearest = nearestOption(option.name);
  return InputError(fmt::format(
      "{}unknown option {}; {}", prefixOf(option), spell(option, option.name),
      nearest.empty() ? "see --help" : fmt::format("did you mean {}?", spell(option, nearest))));
}

/// YAML's spellings: true, True, yes, on and so on.
std::optional<bool> parseBoolean(const std::string& text) {
  bool value = false;
  if (!YAML::convert<bool>::decode(YAML::Node(text), value)) return std::nullopt;
  return value;
}

std::vector<std::string> defaultValues(const OptionSpec& spec) {
  if (!spec.isList()) return {spec.byDefault};
  std::istringstream words(spec.byDefault);
  return {std::istream_iterator<std::string>(words), {}};
}

}  // namespace

Options::Options(const std::vector<GivenOption>& given) {
  for (const OptionSpec& spec : allOptions()) {
    if (spec.byDefault != nullptr) values_[spec.name] = {spec.name, defaultValues(spec)};
  }
  std::vector<std::string> unsupported;
  for (const GivenOption& option : given) {
    if (const OptionSpec* spec = findOption(option.name)) {
      take(option, *spec);
    } else if (isUnsupportedMarianOption(option.name)) {
      unsupported.push_back("--" + option.name);
      if (unsupported.size() == 1 && !option.place.empty())
        unsupported[0] += " (" + option.place + ")";
    } else {
      throw unknownOption(option);
    }
  }
  if (!unsupported.empty()) {
    throw InputError(
        fmt::format("Fermata doesn't support Marian's {}", fmt::join(unsupported, ", ")));
  }
}

void Options::take(GivenOption option, const OptionSpec& spec) {
  const bool fromFile = !option.place.empty();
  std::vector<std::string>& values = (values_[spec.name] = std::move(option)).values;
  if (values.empty()) {
    if (fromFile && spec.kind == OptionKind::Text) values = {""};
    if (!fromFile && spec.kind == OptionKind::Flag) values = {"true"};
    if (!fromFile && spec.ifBare != nullptr) values = {spec.ifBare};
    if (values.empty()) throw error(spec.name, "needs a value");
  }
  if (spec.isList()) return;

  const std::string& given = text(spec.name);
  const std::optional<bool> truth = parseBoolean(given);
  if (spec.kind == OptionKind::Flag) {
    if (!truth && given != "0" && given != "1") {
      throw error(spec.name, fmt::format("takes true or false, not '{}'", given));
    }
    values = {truth.value_or(given == "1") ? "true" : "false"};
  } else if (spec.ifBare != nullptr && truth) {
    values = {*truth ? spec.ifBare : spec.byDefault};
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
  const double value = parseNumber<double>(given).value_or(-1);
  const auto require = [&](bool holds, const char* wanted) {
    if (!holds) throw error(name, fmt::format("takes a number {}, not '{}'", wanted, given));
  };
  // The kernels work in floats, so the limits must hold for the float too.
  using Float = std::numeric_limits<float>;
  const bool fits = value >= 0 && value <= Float::max();
  switch (range) {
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
  YAML::Emitter out;
  out << YAML::BeginMap;
  for (const auto& [name, option] : values_) {
    if (name == "config") continue;
    const OptionSpec& spec = *findOption(name);
    out << name;
    if (spec.isList()) out << YAML::BeginSeq;
    for (const std::string& value : option.values) {
      out << (spec.isText() ? YAML::DoubleQuoted : YAML::Auto) << value;
    }
    if (spec.isList()) out << YAML::EndSeq;
  }
  out << YAML::EndMap;
  return std::string(out.c_str()) + "\n";
}

}  // namespace fermata::trainer
