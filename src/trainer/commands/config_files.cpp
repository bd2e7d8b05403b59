#include "trainer/commands/config_files.hpp"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <set>

#include "base/paths.hpp"
#include "cli/command_line.hpp"
#include "trainer/commands/options/option_groups.hpp"
#include "trainer/formats/flat_yaml.hpp"
#include "trainer/formats/input_file.hpp"
#include "trainer/formats/yaml_text.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/marian/option_lists.hpp"
#include "trainer/marian/option_values.hpp"
#include "trainer/marian/tensor_files.hpp"
#include "trainer/state/publish_record.hpp"

namespace fermata::trainer {
namespace {

void append(GivenOptions& options, const GivenOptions& more) {
  options.insert(options.end(), more.begin(), more.end());
}

void resolvePaths(const Command& command, const Path& folder, GivenOptions& options) {
  for (GivenOption& option : options) {
    const OptionSpec* spec = command.find(option.name);
    if (spec == nullptr || !spec->isFile()) continue;
    for (std::string& value : option.values) {
      if (value.empty() || isStandardInput(value) || value == "stdout" ||
          namesNoFile(option.name, value))
        continue;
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
  requireReadableFile(file);  // Signals are held during this call, so it must not wait.
  readFlatYaml(file, {}, [&](const YamlEntry& entry) {
    if (entry.key == "version") return;  // Some releases of Marian add their version to a dump.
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
void dropOutputsOfOtherRun(GivenOptions& saved, const Path& model, Words& remarks) {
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
GivenOptions rememberedOptions(const Command& command, const GivenOptions& flags, Words& remarks) {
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
    options = readConfigFile(command, file, std::nullopt);
  } catch (const InputError& error) {
    remarks.push_back(fmt::format("The saved options are left aside: {}", error.what()));
    return {};
  }
  remarks.push_back(
      fmt::format("There is no -c, so options that aren't given come from '{}'", file.string()));
  dropOutputsOfOtherRun(options, model, remarks);
  // If the flags choose a device, both of the saved device options are dropped.
  const bool newDevice =
      lastOf(flags, "devices") != nullptr || lastOf(flags, "cpu-threads") != nullptr;
  std::erase_if(options, [&](const GivenOption& option) {
    return isOneOff(option.name) || option.name == "model" || option.name == "task" ||
           (newDevice && (option.name == "devices" || option.name == "cpu-threads"));
  });
  return options;
}

/// Returns the model options of the weights that a run goes on from: those of its own model, or of
/// its checkpoint, or of --pretrained-model. A file that can't be read is left to the run to
/// report.
GivenOptions optionsOfWeights(const Command& command, const GivenOptions& given) {
  std::vector<std::function<GivenOptions()>> sources;
  const auto ofModelFile = [&](const Path& file) {
    requireReadableFile(file);
    NpzReader weights(FileSystem::posix(), file, {});
    return describedOptions(command, readModelDescription(weights), file);
  };
  const Path model = modelIn(given);
  if (!switchIn(given, "no-reload").value_or(false)) {
    sources.emplace_back([&] { return ofModelFile(model); });
    sources.emplace_back([&] {
      if (!std::filesystem::exists(tools::findStoreOf(model))) return GivenOptions();
      GivenOptions saved =
          readConfigFile(command, savedOptionsPath(FileSystem::posix(), model), false);
      std::erase_if(saved, [](const GivenOption& option) {
        return std::ranges::count(kModelOptions.options, option.name, &OptionSpec::name) == 0;
      });
      return saved;
    });
  }
  if (const GivenOption* file = lastOf(given, "pretrained-model"); file && file->values.size() == 1)
    sources.emplace_back([&, file] { return ofModelFile(file->values[0]); });
  for (const auto& source : sources) {
    try {
      if (GivenOptions found = source(); !found.empty()) return found;
    } catch (const std::runtime_error&) {
      // The next source may do.
    }
  }
  return {};
}

/// Returns those of `optionsOfWeights` that `given` lacks, and that change anything.
GivenOptions inheritedOptions(const Command& command, const GivenOptions& remembered,
                              const GivenOptions& given, Words& remarks) {
  GivenOptions both = remembered;
  append(both, given);
  GivenOptions options = optionsOfWeights(command, both);
  Words shown;
  std::erase_if(options, [&](const GivenOption& option) {
    // A vocabulary of another size is more likely a mistake than one to cut or pad.
    if (lastOf(given, option.name) != nullptr || option.name == "dim-vocabs") return true;
    const OptionSpec* spec = command.find(option.name);
    if (spec == nullptr) return !findMarianOption(option.name)->whyIdle.empty();
    const auto join = [](const Words& values) { return fmt::format("{}", fmt::join(values, " ")); };
    const GivenOption* earlier = lastOf(remembered, option.name);
    const std::string value = join(option.values);
    if (value == (earlier != nullptr           ? join(earlier->values)
                  : spec->byDefault != nullptr ? spec->byDefault
                                               : ""))
      return true;
    shown.push_back(fmt::format("--{} '{}'", option.name, value));
    return false;
  });
  if (!shown.empty())
    remarks.push_back(fmt::format("The weights bring these options: {}", fmt::join(shown, ", ")));
  return options;
}

/// A copy of MODEL.decoder.yml still has the path of the original model, which may have been
/// trained further since. So the model beside the copy is used.
void takeModelBeside(const Path& config, GivenOptions& options, Words& remarks) {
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
                             Words& remarks) {
  GivenOptions options = readConfigFile(command, file, switchIn(flags, "relative-paths"));
  const bool isSaved = lastOf(options, "model") != nullptr &&
                       publishedPath(modelIn(options), kOptionsFile).filename() == file.filename();
  if (isSaved && lastOf(flags, "model") != nullptr)
    dropOutputsOfOtherRun(options, modelIn(flags), remarks);
  if (command.find("models") != nullptr) takeModelBeside(file, options, remarks);
  return options;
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

std::string yamlOf(const Options& options, const std::function<bool(const std::string&)>& wanted) {
  std::string yaml;
  for (const auto& [name, option] : options.values()) {
    if (name == "config" || name == "task" || !wanted(name)) continue;
    const OptionSpec& spec = *options.command().find(name);
    yaml += name + ":";
    for (const std::string& value : option.values) {
      yaml += spec.isList() ? "\n  - " : " ";
      yaml += spec.isText() ? yamlText(value) : YAML::Dump(YAML::Node(value));
    }
    yaml += "\n";
  }
  return yaml.empty() ? "{}\n" : yaml;
}

}  // namespace

Config readOptions(const Command& command, const Words& words) {
  GivenOptions flags = readFlags(command, words);
  Words remarks;
  GivenOptions inFiles;
  for (const GivenOption& flag : flags) {
    if (flag.name != "config") continue;
    for (const std::string& file : flag.values)
      append(inFiles, optionsOfConfig(command, file, flags, remarks));
  }

  GivenOptions given;
  for (const GivenOptions* level : {&inFiles, &flags}) {
    if (command.find("task") != nullptr) append(given, taskOptions(*level));
    append(given, *level);
  }
  GivenOptions all;
  if (command.name == "train") {
    all = rememberedOptions(command, flags, remarks);
    append(all, inheritedOptions(command, all, given, remarks));
  }
  append(all, given);
  // The saved options will say that their paths are relative to them, so none may be relative.
  if (switchIn(all, "relative-paths").value_or(false)) resolvePaths(command, ".", all);

  Words idle;
  const Options options = withMarianOptions({command, {}}, all, idle);
  std::erase_if(
      idle, [&](const std::string& name) { return lastOf(all, name)->place.ends_with(".npz"); });
  auto ownIdle = idle.begin();
  for (const OptionGroup& group : command.groups) {
    for (const OptionSpec& spec : group.options) {
      if (group.idle && options.has(spec.name)) ownIdle = idle.emplace(ownIdle, spec.name) + 1;
    }
  }
  if (!idle.empty())
    remarks.push_back(fmt::format("Accepted, and without effect: --{}", fmt::join(idle, ", --")));
  return {options, remarks};
}

std::string toYaml(const Options& options) {
  return yamlOf(options, [](const std::string& name) { return !isOneOff(name); });
}

std::string dumpConfig(const Options& options) {
  const bool full =
      options.choice<bool>("dump-config", {{"full", true}, {"minimal", false}, {"expand", false}});
  return yamlOf(options, [&](const std::string& name) {
    return name != "dump-config" && (full || options.isGiven(name));
  });
}

}  // namespace fermata::trainer
