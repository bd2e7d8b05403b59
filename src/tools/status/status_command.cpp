#include "trainer/state/model_status.hpp"

#include <fmt/format.h>

#include "cli/json.hpp"
#include "cli/printer.hpp"
#include "trainer/cli/tools.hpp"

namespace fermata::trainer {
namespace {

std::string statusAsText(const Path& model, const RunStatus& status) {
  std::string text = fmt::format("{} is {}: {}\n", printable(model.string()), status.state,
                                 printable(status.reason));
  if (status.saved) {
    const Progress& progress = status.saved->progress;
    text += fmt::format(
        "Saved at update {}, {} sentences into epoch {}, after {} target labels{}\n",
        progress.updates, fmt::group_digits(progress.samplesInEpoch), progress.cursor.epoch + 1,
        fmt::group_digits(progress.labels), progress.validationDue ? "; a validation is due" : "");
    for (const auto& [name, score] : status.saved->bestScores) {
      text += fmt::format("Best {}: {}, stalled {} times\n", name,
                          score.best ? fmt::format("{:g}", *score.best) : "none", score.stalled);
    }
  }
  if (status.checkpoints.empty() && !status.saved) text += "There is no checkpoint yet\n";
  for (const StoreReport::Entry& entry : status.checkpoints) {
    text +=
        fmt::format("Checkpoint '{}' {}{}\n", printable(entry.directory.string()),
                    entry.damage.empty() ? "verifies" : "is damaged: ", printable(entry.damage));
  }
  return text;
}

void emitStatus(YAML::Emitter& out, const Path& model, const RunStatus& status) {
  out << "model" << model.string() << "state" << status.state << "reason" << status.reason;
  const TrainingState saved = status.saved.value_or(TrainingState{});
  const Progress& progress = saved.progress;
  out << "update" << progress.updates << "epoch" << progress.cursor.epoch + 1;
  out << "sentences" << progress.samplesInEpoch << "labels" << progress.labels;
  out << "validation_due" << progress.validationDue << "metrics" << YAML::BeginMap;
  for (const auto& [name, score] : saved.bestScores) {
    out << name << YAML::BeginMap << "best";
    score.best ? out << *score.best : out << YAML::Null;
    out << "stalled" << score.stalled << YAML::EndMap;
  }
  out << YAML::EndMap << "verified" << status.verifies() << "checkpoints" << YAML::BeginSeq;
  for (const StoreReport::Entry& entry : status.checkpoints) {
    out << YAML::BeginMap << "path" << entry.directory.string() << "verified"
        << entry.damage.empty();
    if (!entry.damage.empty()) out << "damage" << entry.damage;
    out << YAML::EndMap;
  }
  out << YAML::EndSeq;
}

}  // namespace

int runStatus(const Options& options, const StopToken& stop) {
  const Path model = options.text("model");
  const RunStatus status = statusOf(FileSystem::posix(), model, stop);
  Printer("stdout", stop)
      .print(options.flag("json")
                 ? jsonObject([&](YAML::Emitter& out) { emitStatus(out, model, status); })
                 : statusAsText(model, status));
  return status.verifies() ? 0 : kExitFailure;
}

}  // namespace fermata::trainer
