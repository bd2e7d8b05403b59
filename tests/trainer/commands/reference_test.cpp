// Generates the manual's two pages of options from the program's tables, and compares them with
// those in docs/. With FERMATA_WRITE_REFERENCE in the environment, it writes them there first.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <set>

#include "base/text.hpp"
#include "support/scratch.hpp"
#include "tools/tools.hpp"
#include "trainer/commands/commands.hpp"
#include "trainer/marian/option_lists.hpp"

namespace fermata::trainer {
namespace {

/// The text above the mark is written by hand.
void expectPageEndsWith(const std::string& name, const std::string& generated) {
  const std::string mark =
      "<!-- The rest is generated from the program. See CONTRIBUTING.md. -->\n";
  const Path file = test::sourcePath("docs/reference/" + name);
  const std::string page =
      test::slurp(file).substr(0, test::slurp(file).find(mark)) + mark + generated;
  if (std::getenv("FERMATA_WRITE_REFERENCE") != nullptr) test::overwrite(file, page);
  EXPECT_EQ(test::slurp(file), page);
}

std::string rowOf(const OptionSpec& option) {
  const auto code = [](const std::string& text) { return text.empty() ? "" : "`" + text + "`"; };
  const std::string usage = fmt::format("--{} {}", option.name, option.placeholder);
  return fmt::format("| {}{} | {} | {} |\n",
                     option.letter != 0 ? code({'-', option.letter}) + ", " : "",
                     code(usage.substr(0, usage.find_last_not_of(' ') + 1)),
                     code(option.byDefault != nullptr ? option.byDefault : ""),
                     replaceAll(option.help, "<", "&lt;"));
}

TEST(Reference, ListsEveryOptionOfEveryCommand) {
  std::string page;
  std::map<std::string, std::string_view> firstCommandOf;  // The key is a group's rows.
  for (const Command& command :
       {trainCommand(), decodeCommand(), scoreCommand(), vocabCommand(), exportCommand(),
        tools::statusCommand(nullptr), tools::rollbackCommand(), tools::drillCommand(),
        tools::runCommand()}) {
    page += fmt::format("\n## fermata {}\n\n```\n{}{}```\n", command.name, command.introduction,
                        command.closing);
    for (const OptionGroup& group : command.groups) {
      std::string rows = "| Option | Default | Meaning |\n|---|---|---|\n";
      for (const OptionSpec& option : group.options) rows += rowOf(option);
      const auto [first, isNew] = firstCommandOf.emplace(rows, command.name);
      page += fmt::format(
          "\n### {}\n\n{}", group.title,
          isNew ? rows : fmt::format("The same as for [`{0}`](#fermata-{0}).\n", first->second));
    }
  }
  expectPageEndsWith("options.md", page);
}

TEST(Reference, SaysOfEveryOptionOfMarianWhetherItIsHonouredIdleOrRefused) {
  std::map<std::string, Words> honoured, idle, refused;
  for (const Command& command : {trainCommand(), decodeCommand(), scoreCommand(), vocabCommand()}) {
    for (const OptionGroup& group : command.groups) {
      for (const OptionSpec& option : group.options)
        (group.idle ? idle[option.help] : honoured[std::string(command.name)])
            .emplace_back(option.name);
    }
  }
  for (const auto& [name, option] : marianOptions()) {
    const std::string values = "`" + replaceAll(std::string(option.harmless), "|", "` or `") + "`";
    const std::string condition =
        option.onlyWith.empty() ? "" : fmt::format(", or without `--{}`", option.onlyWith);
    (option.whyIdle.empty() ? refused[replaceAll(values, "``", "empty") + condition]
                            : idle[std::string(option.whyIdle)])
        .emplace_back(name);
  }

  std::string page;
  for (const auto& [title, column, rows] : {std::tuple{"Honoured", "Command", honoured},
                                            {"Accepted without effect", "Why", idle},
                                            {"Refused", "Accepted only as", refused}}) {
    page += fmt::format("\n## {}\n\n| {} | Options |\n|---|---|\n", title, column);
    for (const auto& [key, names] : rows)
      page += fmt::format("| {} | `{}` |\n", key,
                          fmt::join(std::set(names.begin(), names.end()), "`, `"));
  }
  expectPageEndsWith("marian-options.md", page);
}

}  // namespace

}  // namespace fermata::trainer
