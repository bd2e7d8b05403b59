#include "trainer/train/mirror_options.hpp"

#include "trainer/marian/file_names.hpp"
#include "trainer/state/set_aside.hpp"

namespace fermata::trainer {
namespace {

/// The names are stored in the mirror, so they must never change.
std::map<std::string, Attachment> attachmentsOf(const TrainSettings& settings) {
  using enum Attachment::Kind;
  const auto& [source, target] = settings.vocabularies.paths;
  std::map<std::string, Attachment> all{
      {"vocabulary", {source, Input}},
      {"corpus", {settings.corpusFolder, Cache}},
      // Without it, a run that has gone back would overwrite its later best model.
      {"written.yml", {writtenListPath(settings.storeFolder), Output}}};
  if (target != source) all["target-vocabulary"] = {target, Input};
  if (!settings.validation.keepBest) return all;
  for (const Metric& metric : settings.validation.metrics) {
    const Path best = bestModelPath(settings.model, metric.name);
    all["best-" + metric.name + ".npz"] = {best, Output};
    all["best-" + metric.name + ".npz.decoder.yml"] = {publishedPath(best, kDecoderFile), Output};
  }
  return all;
}

}  // namespace

MirrorOptions mirrorOptions(const TrainSettings& settings, const Environment& environment) {
  const auto noteUpload = [&planner = environment.timeLimit](std::chrono::milliseconds time) {
    planner.noteUpload(time);
  };
  return {.destination = settings.mirror,
          .attachments = attachmentsOf(settings),
          .timeout = settings.mirrorTimeout.value_or(MirrorOptions().timeout),
          .grace = settings.schedule.grace,
          .deadline = settings.schedule.deadline,
          .afterUpload = noteUpload,
          .beforeWaiting = environment.onWaitForMirror,
          .fileSystem = &environment.files};
}

}  // namespace fermata::trainer
