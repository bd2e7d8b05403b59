// `fermata status`: its options, and its report as text or JSON.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/command_line.hpp"
#include "cli/json.hpp"
#include "cli/logger.hpp"
#include "cli/printer.hpp"
#include "tools/run_name.hpp"
#include "tools/tools.hpp"

namespace fermata::tools {
namespace {

using enum OptionKind;

const OptionGroup kStatusOptions{
    "Options",
    {kHelpOption,
     {"model", File, "PATH", nullptr, "The same as MODEL or FOLDER", 'm'},
     {"json", Flag, "", "false", "Print one JSON object"}}};

/// Returns what helps to choose a checkpoint to roll back to, in brackets.
std::string notesOn(const StoreReport::Entry& entry) {
  std::vector<std::string> notes;
  if (const auto update = updateOf(entry)) notes.push_back(fmt::format("update {}", *update));
  if (entry.keptForGood) notes.emplace_back("kept for good");
  if (entry.restores != 0) notes.push_back(fmt::format("rolled back to {}", entry.restores));
  return notes.empty() ? "" : fmt::format(" ({})", fmt::join(notes, ", "));
}

std::string statusAsText(const Path& path, const RunStatus& status) {
  std::string text = fmt::format("{} is {}: {}\n", printable(path.string()), status.state,
                                 printable(status.reason));
  if (status.saved && !status.isOfModel && status.saved->progress.cursor == Cursor{}) {
    text += fmt::format("Saved at update {}\n", status.saved->progress.updates);
  } else if (status.saved) {
    const Progress& progress = status.saved->progress;
    text += fmt::format("Saved at update {}, {} {} into epoch {}, after {} {}labels{}\n",
                        progress.updates, fmt::group_digits(progress.samplesInEpoch),
                        status.isOfModel ? "sentences" : "samples", progress.cursor.epoch + 1,
                        fmt::group_digits(progress.labels), status.isOfModel ? "target " : "",
                        progress.validationDue ? "; a validation is due" : "");
    for (const auto& [name, score] : status.saved->metrics) {
      text += fmt::format("Best {}: {}, stalled {} times\n", name,
                          score.best ? fmt::format("{:g}", *score.best) : "none", score.stalled);
    }
  }
  if (status.checkpoints.empty() && !status.saved) text += "There is no checkpoint yet\n";
  for (const StoreReport::Entry& entry : status.checkpoints) {
    text += fmt::format("Checkpoint '{}' {}{}{}\n", printable(entry.directory.string()),
                        entry.damage.empty() ? "verifies" : "is damaged: ", printable(entry.damage),
                        notesOn(entry));
  }
  return text;
}

void emitSaved(YAML::Emitter& out, const RunStatus::Saved& saved, const char* samples) {
  const Progress& progress = saved.progress;
  out << "update" << progress.updates << "epoch" << progress.cursor.epoch + 1;
  out << samples << progress.samplesInEpoch << "labels" << progress.labels;
  out << "validation_due" << progress.validationDue << "metrics" << YAML::BeginMap;
  for (const auto& [name, score] : saved.metrics) {
    out << name << YAML::BeginMap << "best";
    score.best ? out << *score.best : out << YAML::Null;
    out << "stalled" << score.stalled << YAML::EndMap;
  }
  out << YAML::EndMap;
}

void emitStatus(YAML::Emitter& out, const Path& path, const RunStatus& status) {
  out << (status.isOfModel ? "model" : "folder") << path.string();
  out << "state" << status.state << "reason" << status.reason;
  if (status.saved || status.isOfModel)
    emitSaved(out, status.saved.value_or(RunStatus::Saved{}),
              status.isOfModel ? "sentences" : "samples");
  out << "verified" << status.verifies() << "checkpoints" << YAML::BeginSeq;
  for (const StoreReport::Entry& entry : status.checkpoints) {
    out << YAML::BeginMap << "path" << entry.directory.string() << "verified"
        << entry.damage.empty();
    if (!entry.damage.empty()) out << "damage" << entry.damage;
    if (entry.id != 0) out << "number" << entry.id << "kept_for_good" << entry.keptForGood;
    if (const auto update = updateOf(entry)) out << "update" << *update;
    if (entry.restores != 0) out << "rolled_back_to" << entry.restores;
    out << YAML::EndMap;
  }
  out << YAML::EndSeq;
}

}  // namespace

Command statusCommand(RunStatus (*inspectModel)(FileSystem&, const Path&, const StopToken&)) {
  const auto run = [inspectModel](Invocation& invocation) {
    const Options options(invocation.command, readFlags(invocation.command, invocation.words));
    const StopToken& stop = invocation.stop.token();
    const RunName name(options.text("model"));
    const Path& path = name.path;
    const auto inspect = name.isModel ? inspectModel : statusOfStore;
    const RunStatus status = inspect(FileSystem::posix(), path, stop);
    Printer("stdout", stop)
        .print(options.flag("json")
                   ? jsonObject([&](YAML::Emitter& out) { emitStatus(out, path, status); })
                   : statusAsText(path, status));
    return status.verifies() ? 0 : kExitFailure;
  };
  return {.name = "status",
          .introduction = R"(Usage: fermata status MODEL|FOLDER [--json]

Says whether a run is running, stopped or finished, where and why, and verifies its checkpoints.
MODEL is the trainer's --model. FOLDER is the checkpoint store of any program that embeds Fermata.
)",
          .closing =
              "\nIt exits with 0, with 1 if a checkpoint is damaged, or with 2 if there is no such "
              "run.\n",
          .groups = {kStatusOptions},
          .run = run,
          .positional = "model"};
}

}  // namespace fermata::tools
