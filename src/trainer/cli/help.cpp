#include <fmt/format.h>

#include "trainer/cli/option_table.hpp"

namespace fermata::trainer {
namespace {

std::string describe(const OptionSpec& option) {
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

std::string Command::help() const {
  std::string text = introduction;
  for (const OptionGroup& group : groups) {
    text += fmt::format("\n{}:\n", group.title);
    for (const OptionSpec& option : group.options) text += describe(option);
  }
  return text + closing;
}

}  // namespace fermata::trainer
