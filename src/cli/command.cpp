#include "cli/command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace fermata {
namespace {

/// Returns the fewest insertions, deletions and replacements that turn `a` into `b`.
std::size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string helpLine(const OptionSpec& option) {
  constexpr std::size_t kColumn = 34;
  std::string usage = option.letter != 0 ? fmt::format("  -{}, ", option.letter) : "      ";
  usage += fmt::format("--{} {}", option.name, option.placeholder);
  if (usage.size() >= kColumn) usage += "\n" + std::string(kColumn, ' ');

  const std::string_view byDefault = option.byDefault != nullptr ? option.byDefault : "";
  const bool goesWithoutSaying = byDefault.empty() || byDefault == "false";
  return fmt::format("{:{}}{}{}\n", usage, kColumn, option.help,
                     goesWithoutSaying ? "" : fmt::format(" [{}]", byDefault));
}

}  // namespace

std::vector<const OptionSpec*> Command::options() const {
  std::vector<const OptionSpec*> all;
  for (const OptionGroup& group : groups) {
    for (const OptionSpec& option : group.options) all.push_back(&option);
  }
  return all;
}

const OptionSpec* Command::find(std::string_view option) const {
  for (const OptionSpec* spec : options()) {
    if (option == spec->name) return spec;
  }
  return nullptr;
}

std::string Command::nearest(std::string_view option) const {
  constexpr std::size_t kLongestName = 100;
  if (option.size() > kLongestName) return "";
  // A name that differs in more than about a quarter of its letters is not a typing mistake. If no
  // name is close, take one that contains the given name, as for "dropout".
  std::size_t best = option.size() / 4 + 2;
  std::string closest;
  std::string containing;
  for (const OptionSpec* spec : options()) {
    const std::string_view known = spec->name;
    if (const std::size_t distance = editDistance(option, known); distance < best) {
      best = distance;
      closest = known;
    }
    if (containing.empty() && option.size() > 3 && known.find(option) != std::string_view::npos) {
      containing = known;
    }
  }
  return closest.empty() ? containing : closest;
}

std::string Command::help() const {
  std::string text = introduction;
  for (const OptionGroup& group : groups) {
    text += fmt::format("\n{}:\n", group.title);
    for (const OptionSpec& option : group.options) text += helpLine(option);
  }
  return text + closing;
}

}  // namespace fermata
