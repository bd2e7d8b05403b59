#include "trainer/cli/command_line.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <set>

#include "trainer/formats/flat_yaml.hpp"
#include "trainer/formats/line_reader.hpp"

namespace fermata::trainer {
namespace {

/// What CLI11 is told to give for an option without a value. No real argument holds a NUL.
const std::string kBare(1, '\0');

/// A word that CLI11 couldn't place.
GivenOption unknownWord(const std::string& word) {
  if (word.starts_with("--")) return {word.substr(2, word.find('=') - 2)};
  if (word.starts_with('-')) throw InputError(fmt::format("unknown option {}; see --help", word));
  throw InputError(fmt::format("unknown command '{}'; the only one is 'train'", word));
}

/// CLI11 only groups the words: as in Marian, an option takes all up to the next option. `Options`
/// judges names and values, in the same way as it judges those from files.
std::vector<GivenOption> readFlags(const std::vector<std::string>& words) {
  std::vector<GivenOption> flags;
  CLI::App app;
  app.allow_extras()->set_help_flag();
  for (const OptionSpec& spec : allOptions()) {
    const auto take = [&flags, &spec](std::vector<std::string> values) {
      std::erase(values, kBare);
      flags.push_back({spec.name, std::move(values)});
      return true;
    };
    const std::string letter = spec.letter != 0 ? fmt::format("-{},", spec.letter) : "";
    app.add_option(letter + "--" + spec.name, take)
        ->expected(0, static_cast<int>(words.size()) + 1)
        ->default_str(kBare)
        ->trigger_on_parse();
  }
  std::vector<std::string> backwards;
  for (auto word = words.rbegin(); word != words.rend(); ++word) {
    if (word->starts_with('-') && findOption(word->substr(1)) != nullptr) {
      throw InputError(fmt::format("unknown option {0}; did you mean -{0}?", *word));
    }
    // To CLI11, "--name=" has no value, rather than an empty one.
    if (word->starts_with("--") && word->find('=') == word->size() - 1) backwards.emplace_back();
    backwards.push_back(*word);
  }
  try {
    app.parse(backwards);
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what());
  }
  const std::vector<std::string> extras = app.remaining();
  for (const std::string& word : extras) {
    // The other words are the values of an unknown option.
    if (word.starts_with("--") || &word == extras.data()) flags.push_back(unknownWord(word));
  }
  return flags;
}

void readConfigFile(const Path& file, std::vector<GivenOption>& options) {
  std::set<std::string> seen;
  readFlatYaml(file, {}, [&](const YamlEntry& entry) {
    if (entry.key == "config" || entry.key == "help" || entry.key == "version") {
      throw errorAt(file, entry.line, fmt::format("--{} is only for the command line", entry.key));
    }
    if (!seen.insert(entry.key).second) {
      throw errorAt(file, entry.line, fmt::format("'{}' is given twice", entry.key));
    }
    options.push_back({entry.key, entry.values, fmt::format("{}:{}", file.string(), entry.line)});
  });
}

}  // namespace

Options readOptions(std::vector<std::string> arguments) {
  if (!arguments.empty() && arguments.front() == "train") arguments.erase(arguments.begin());
  const std::vector<GivenOption> flags = readFlags(arguments);

  std::vector<GivenOption> options;
  for (const GivenOption& flag : flags) {
    if (flag.name != "config") continue;
    for (const std::string& file : flag.values) readConfigFile(file, options);
  }
  options.insert(options.end(), flags.begin(), flags.end());
  return Options(options);
}

}  // namespace fermata::trainer
