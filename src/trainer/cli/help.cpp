#include <fmt/core.h>

#include "trainer/cli/option_table.hpp"

namespace fermata::trainer {
namespace {

constexpr const char* kIntroduction =
    R"(Usage: fermata [train] -t SRC TRG -v SRC_VOCAB TRG_VOCAB -m MODEL.npz [OPTION...]

Trains a Transformer translation model, under Marian's option names. On SIGTERM it saves and exits
with 143, and the same command then carries on, bit for bit.
)";

constexpr const char* kClosing = R"(
An AMOUNT is a number, perhaps with k, M or G, of updates (5000, 2ku) or target labels (1Gt);
--after and --save-freq also take epochs (10e). A switch takes true or false, and is true when bare.

Exit status:
  0             Training is finished
  128 + signal  Stopped early: 143 for SIGTERM. Run the same command to resume
  74            The state could not be saved; the previous checkpoint stands
  2             Bad options or input; nothing was changed
  1             Any other failure
)";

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

std::string helpText() {
  std::string text = kIntroduction;
  for (const OptionGroup& group : optionGroups()) {
    text += fmt::format("\n{}:\n", group.title);
    for (const OptionSpec& option : group.options) text += describe(option);
  }
  return text + kClosing;
}

}  // namespace fermata::trainer
