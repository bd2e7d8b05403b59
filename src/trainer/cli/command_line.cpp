#include "trainer/cli/command_line.hpp"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <set>

#include "base/paths.hpp"
#include "trainer/formats/flat_yaml.hpp"
#include "trainer/formats/input_file.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/marian/option_lists.hpp"
#include "trainer/marian/option_values.hpp"
#include "trainer/state/publish_record.hpp"

namespace fermata::trainer {
namespace {

/// What CLI11 is told to give for an option without a value. No real argument holds a NUL.
const std::string kBare(1, '\0');

/// A word that CLI11 couldn't place.
GivenOption unknownWord(const std::string& word) {
  if (word.starts_with("--")) return {word.substr(2, word.find('=') - 2)};
  if (word.starts_with('-')) throw InputError(fmt::format("unknown option {}; see --help", word));
  throw InputError(
      fmt::format("'{}' belongs to no option, and is not one of the commands train, decode, score, "
                  "vocab, status, drill and run",
                  word));
}

/// For an option whose value looks like an option itself.
void attachValueOf(std::string_view option, std::vector<std::string>& words) {
  const auto at = std::find(words.begin(), words.end(), option);
  if (words.end() - at < 2) return;
  *at += "=" + at[1];
  words.erase(at + 1);
}

using GivenOptions = std::vector<GivenOption>;

const GivenOption* lastOf(const GivenOptions& options, std::string_view name) {
  const auto found = std::find_if(options.rbegin(), options.rend(),
                                  [&](const auto& option) { return option.name == name; });
  return found == options.rend() ? nullptr : &*found;
}

/// Nothing if it isn't given. `Options` judges a bad value later.
std::optional<bool> switchIn(const GivenOptions& options, std::string_view name) {
  const GivenOption* option = lastOf(options, name);
  if (option == nullptr) return std::nullopt;
  return option->values.empty() ||
         parseBoolean(option->values[0]).value_or(option->values[0] == "1");
}

void append(GivenOptions& options, const GivenOptions& more) {
  options.insert(options.end(), more.begin(), more.end());
}

void resolvePaths(const Command& command, const Path& folder, GivenOptions& options) {
  for (GivenOption& option : options) {
    const OptionSpec* spec = command.find(option.name);
    if (spec == nullptr || !spec->isFile()) continue;
    for (std::string& value : option.values) {
      if (value.empty() || isStandardInput(value) || value == "stdout") continue;
      const Path whole = std::filesystem::absolute(folder == "." ? Path(value) : folder / value);
      // A script may be a line for the shell.
      std::error_code ignored;
      if (option.name != "valid-script-path" || std::filesystem::exists(whole, ignored))
        value = whole;
    }
  }
}

GivenOptions readConfigFile(const Command& command, const Path& file,
                            std::optional<bool> relativePaths) {
  GivenOptions options;
  std::set<std::string> seen;
  requireReadableFile(file);  // Signals are held meanwhile, so this must not wait.
  readFlatYaml(file, {}, [&](const YamlEntry& entry) {
    if (entry.key == "version") return;  // Some releases of Marian sign what they dump.
    if (entry.key == "config" || entry.key == "help") {
      throw errorAt(file, entry.line, fmt::format("--{} is only for the command line", entry.key));
    }
    if (!seen.insert(entry.key).second) {
      throw errorAt(file, entry.line, fmt::format("'{}' is given twice", entry.key));
    }
    options.push_back({entry.key, entry.values, fmt::format("{}:{}", file.string(), entry.line)});
  });
  if (relativePaths.value_or(switchIn(options, "relative-paths").value_or(false))) {
    resolvePaths(command, directoryOf(file), options);
  }
  return options;
}

std::string modelIn(const GivenOptions& options) {
  const GivenOption* named = lastOf(options, "model");
  return named != nullptr && !named->values.empty() ? named->values[0] : "model.npz";
}

/// `saved` are the options of a run's save. A copy of that run under another name must not write
/// into the original's logs and translations.
void dropOutputsOfOtherRun(GivenOptions& saved, const Path& model,
                           std::vector<std::string>& remarks) {
  const std::string other = modelIn(saved);
  if (resolved(other) == resolved(model)) return;
  std::erase_if(saved, [&](const GivenOption& option) {
    if (option.name != "log" && option.name != "valid-log" &&
        option.name != "valid-translation-output")
      return false;
    if (!option.values.empty() && !option.values[0].empty()) {
      remarks.push_back(fmt::format(
          "The saved --{} is left aside, since it is that of --model '{}'", option.name, other));
    }
    return true;
  });
}

/// As in Marian, a run with no -c starts from the options that it saved.
GivenOptions rememberedOptions(const GivenOptions& flags, std::vector<std::string>& remarks) {
  const std::string model = modelIn(flags);
  std::error_code ignored;
  if (lastOf(flags, "config") != nullptr || switchIn(flags, "no-reload").value_or(false) ||
      !(std::filesystem::exists(model, ignored) ||
        std::filesystem::exists(storePath(model), ignored))) {
    return {};
  }
  Path file = publishedPath(model, kOptionsFile);
  try {
    file = savedOptionsPath(FileSystem::posix(), model);
  } catch (const std::runtime_error&) {
    // The run reports what is wrong with its store.
  }
  if (!std::filesystem::is_regular_file(file, ignored)) return {};
  GivenOptions options;
  try {
    options = readConfigFile(trainCommand(), file, std::nullopt);
  } catch (const InputError& error) {
    remarks.push_back(fmt::format("The saved options are left aside: {}", error.what()));
    return {};
  }
  remarks.push_back(
      fmt::format("There is no -c, so options that aren't given come from '{}'", file.string()));
  dropOutputsOfOtherRun(options, model, remarks);
  // The choice of a device is made anew as a whole, or not at all.
  const bool newDevice =
      lastOf(flags, "devices") != nullptr || lastOf(flags, "cpu-threads") != nullptr;
  std::erase_if(options, [&](const GivenOption& option) {
    return isOneOff(option.name) || option.name == "model" || option.name == "task" ||
           (newDevice && (option.name == "devices" || option.name == "cpu-threads"));
  });
  return options;
}

/// A copy of MODEL.decoder.yml still has the path of the original, which may have trained on since.
void takeModelBeside(const Path& config, GivenOptions& options, std::vector<std::string>& remarks) {
  for (GivenOption& option : options) {
    if (option.name != "models" || option.values.size() != 1) continue;
    const Path listed = option.values[0];
    const Path beside = config.parent_path() / listed.filename();
    std::error_code ignored;
    if (publishedPath(beside, kDecoderFile) != config ||
        !std::filesystem::exists(beside, ignored) || resolved(beside) == resolved(listed))
      continue;
    option.values = {beside};
    remarks.push_back(fmt::format("'{}' lists '{}', but the model beside it is taken",
                                  config.string(), listed.string()));
  }
}

GivenOptions optionsOfConfig(const Command& command, const Path& file, const GivenOptions& flags,
                             std::vector<std::string>& remarks) {
  GivenOptions options = readConfigFile(command, file, switchIn(flags, "relative-paths"));
  const bool isSaved = lastOf(options, "model") != nullptr &&
                       publishedPath(modelIn(options), kOptionsFile).filename() == file.filename();
  if (isSaved && lastOf(flags, "model") != nullptr)
    dropOutputsOfOtherRun(options, modelIn(flags), remarks);
  if (command.find("models") != nullptr) takeModelBeside(file, options, remarks);
  return options;
}

/// Newer CLI11 takes the file name "[a,b]" for a list, unless it ends otherwise.
std::string shielded(const std::string& word) { return word.ends_with(']') ? word + '\0' : word; }

std::vector<std::string> unshielded(std::vector<std::string> words) {
  for (std::string& word : words) {
    if (word.ends_with('\0')) word.pop_back();
  }
  return words;
}

GivenOptions taskOptions(const GivenOptions& given) {
  const GivenOption* task = lastOf(given, "task");
  if (task == nullptr || task->values.empty()) return {};
  GivenOptions options = optionsOfTask(task->values[0]);
  if (options.empty()) {
    throw InputError(fmt::format(
        "{}{}--task takes transformer-base or transformer-big, each also with -prenorm, not '{}'",
        task->place, task->place.empty() ? "" : ": ", task->values[0]));
  }
  return options;
}

}  // namespace

const Command& commandOf(const std::vector<std::string>& arguments) {
  for (const Command* command : {&decodeCommand(), &scoreCommand(), &vocabCommand(),
                                 &statusCommand(), &drillCommand(), &runWorkersCommand()}) {
    if (!arguments.empty() && arguments.front() == command->name) return *command;
  }
  return trainCommand();
}

std::vector<std::string> takeInnerCommand(const Command& command, std::vector<std::string>& words) {
  const auto dashes = std::find(words.begin(), words.end(), "--");
  if (dashes == words.end()) {
    if (std::ranges::count(words, "-h") + std::ranges::count(words, "--help") > 0) return {};
    throw InputError(fmt::format("give the command to {} after '--'; see --help", command.name));
  }
  std::vector<std::string> inner(dashes + 1, words.end());
  words.erase(dashes, words.end());
  return inner;
}

/// CLI11 only groups the words: as in Marian, an option takes all up to the next option. `Options`
/// judges names and values, in the same way as it judges those from files.
std::vector<GivenOption> readFlags(const Command& command, std::vector<std::string> words) {
  attachValueOf("--sentencepiece-options", words);
  std::vector<GivenOption> flags;
  CLI::App app;
  app.allow_extras()->set_help_flag();
  const auto add = [&](const std::string& name, char letter) {
    const auto take = [&flags, name](std::vector<std::string> values) {
      std::erase(values, kBare);
      flags.push_back({name, unshielded(std::move(values))});
      return true;
    };
    app.add_option((letter != 0 ? fmt::format("-{},--", letter) : "--") + name, take)
        ->expected(0, static_cast<int>(words.size()) + 1)
        ->default_str(kBare)
        ->trigger_on_parse();
  };
  // Adding one takes time that grows with their number, so only those in use are added.
  std::set<std::string> named;
  for (const std::string& word : words) {
    if (word.starts_with("--")) named.insert(unknownWord(word).name);
  }
  for (const OptionSpec* spec : command.options()) {
    if (named.erase(spec->name) > 0 || spec->letter != 0) add(spec->name, spec->letter);
  }
  for (const std::string& name : named) {
    if (marianOptions().contains(name)) add(name, 0);
  }
  std::vector<std::string> backwards;
  for (auto word = words.rbegin(); word != words.rend(); ++word) {
    if (word->starts_with('-') && command.find(word->substr(1)) != nullptr) {
      throw InputError(fmt::format("unknown option {0}; did you mean -{0}?", *word));
    }
    // To CLI11, "--name=" has no value, rather than an empty one.
    if (word->starts_with("--") && word->find('=') == word->size() - 1) backwards.emplace_back();
    backwards.push_back(shielded(*word));
  }
  try {
    app.parse(backwards);
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what());
  }
  const std::vector<std::string> extras = unshielded(app.remaining());
  for (const std::string& word : extras) {
    // The other words are the values of an unknown option.
    if (word.starts_with("--") || &word == extras.data()) flags.push_back(unknownWord(word));
  }
  return flags;
}

Invocation readOptions(std::vector<std::string> arguments) {
  const Command& command = commandOf(arguments);
  if (!arguments.empty() && arguments.front() == command.name) arguments.erase(arguments.begin());
  const auto inner = &command == &drillCommand() || &command == &runWorkersCommand()
                         ? takeInnerCommand(command, arguments)
                         : std::vector<std::string>();
  for (std::size_t i = 0; &command == &statusCommand() && i < arguments.size(); ++i) {
    const bool named = i > 0 && (arguments[i - 1] == "-m" || arguments[i - 1] == "--model");
    if (!named && !arguments[i].starts_with('-')) arguments[i].insert(0, "--model=");
  }
  GivenOptions flags = readFlags(command, std::move(arguments));
  if (switchIn(flags, "help").value_or(false)) return {{command, {{"help"}}}};

  std::vector<std::string> remarks;
  GivenOptions inFiles;
  for (const GivenOption& flag : flags) {
    if (flag.name != "config") continue;
    for (const std::string& file : flag.values) {
      append(inFiles, optionsOfConfig(command, file, flags, remarks));
    }
  }

  GivenOptions all =
      &command == &trainCommand() ? rememberedOptions(flags, remarks) : GivenOptions();
  for (const GivenOptions* level : {&inFiles, &flags}) {
    if (command.find("task") != nullptr) append(all, taskOptions(*level));
    append(all, *level);
  }
  // The saved options will say that their paths are relative to them, so none may be relative.
  if (switchIn(all, "relative-paths").value_or(false)) resolvePaths(command, ".", all);
  return {{command, all}, remarks, inner};
}

}  // namespace fermata::trainer
