#include "trainer/train/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "trainer/marian/file_names.hpp"
#include "trainer/marian/tensor_files.hpp"
#include "trainer/parallel/leader_messages.hpp"
#include "trainer/state/model_export.hpp"
#include "trainer/state/set_aside.hpp"
#include "trainer/train/run_validation.hpp"

namespace fermata::trainer {
namespace {

void requireFinite(bool finite, const char* subject, std::uint64_t update) {
  if (finite) return;
  throw std::runtime_error(fmt::format(
      "the {} no longer finite at update {}, so nothing more is saved; try a lower --learn-rate "
      "or a longer --lr-warmup",
      subject, update));
}

}  // namespace

TranslationJob::TranslationJob(const Parts& parts, TrainingState start, FileChecksums replaced,
                               bool tensorsAreSaved)
    : parts_(parts),
      settings_(parts.settings),
      reporter_(parts.environment.reporter),
      state_(std::move(start)),
      replaced_(std::move(replaced)),
      log_(settings_.display, state_.tallies),
      lastSaved_(state_.progress) {
  if (tensorsAreSaved) savedUpdate_ = state_.progress.updates;
}

// The back end watches the same stop flag, in and between its operations.
BatchSize TranslationJob::compute(const Batch& batch, const Step& step, const StopToken& /*stop*/) {
  showProgress(step.progress);
  const Training training{state_.seed, step.update, state_.marianNormGradient};
  parts_.replicas.compute(sendAssignments(parts_.environment.ranks, batch, step, training),
                          training);
  return batch.size;
}

BatchSize TranslationJob::exchange(const Step& step, const BatchSize& computed) {
  result_ = parts_.replicas.exchange();
  requireFinite(std::isfinite(result_.loss), "cost is", step.update + 1);
  requireFinite(std::isfinite(result_.gradientNorm), "gradient is", step.update + 1);
  return size_ = computed;
}

void TranslationJob::apply(const Step& step) {
  parts_.replicas.apply(step);
  log_.add(step, size_, result_.loss, result_.gradientNorm);
  ++state_.batchesInEpoch;
  parts_.environment.timeLimit.noteUpdate();
}

void TranslationJob::showProgress(const Progress& progress) const {
  double share = 0;
  for (const Amount& end : settings_.schedule.endAfter) {
    auto done = static_cast<double>(progress.in(end.unit));
    if (end.unit == Unit::Epochs && parts_.pairsInEpoch > 0) {
      done +=
          static_cast<double>(progress.samplesInEpoch) / static_cast<double>(parts_.pairsInEpoch);
    }
    if (end.count > 0) share = std::max(share, done / static_cast<double>(end.count));
  }
  if (share > 0) reporter_.progress("Training", share);
}

void TranslationJob::validate(const Progress& progress, const StopToken& /*stop*/) {
  hasWritten_ = true;
  state_.progress = progress;
  validateRun(parts_.validator, parts_.replicas.replica(), state_, settings_, parts_.environment);
}

bool TranslationJob::isDone() const { return stopsEarly(state_.bestScores, settings_.validation); }

/// A validation or the end of an epoch changes no tensor, so the save after it writes only the
/// small files.
FileChecksums TranslationJob::saveTensors(Draft& draft, std::uint64_t update) {
  const Replica& replica = parts_.replicas.replica();
  FileChecksums checksums;
  writingSince_.reset();
  const auto put = [&](const std::string& file, const auto& produce) {
    const auto reused = savedUpdate_ == update ? draft.reuse(file) : std::nullopt;
    if (!reused && !writingSince_) writingSince_ = std::chrono::steady_clock::now();
    checksums[file] = reused ? reused->checksum : draft.write(file, produce).checksum;
  };
  put(kModelFile, [&](ByteSink& sink) {
    requireFinite(writeModelFile(sink, replica.optimizer, replica.model.config()), "weights are",
                  update);
  });
  put(kOptimizerFile, [&](ByteSink& sink) { writeOptimizerFile(sink, replica.optimizer); });
  savedUpdate_ = update;
  return checksums;
}

void TranslationJob::save(Draft& draft, const SaveRequest& request) {
  const Progress& progress = request.progress;
  hasWritten_ = true;
  TrainingState state = state_;  // It is a copy, since `compute` may be reading `state_`.
  state.progress = lastSaved_ = progress;
  state.fileChecksums = saveTensors(draft, progress.updates);
  state.tallies = log_.tallies();
  draft.write(kProgressFile, formatProgressFile(state, settings_.schedule.learningRate.at(progress),
                                                settings_.validation));
  draft.write(kOptionsFile, settings_.optionsYaml);
  draft.write(kDecoderFile, settings_.decoder.yamlFor(settings_.model));
  if (!replaced_.empty()) {
    std::string lines;
    for (const auto& [name, checksum] : std::exchange(replaced_, {})) lines += checksum + "\n";
    draft.write(kReplacedFile, lines);
  }

  parts_.publisher.announceSave();

  // This comes before the commit, so that no run resumes past a numbered model that doesn't exist.
  if (!request.periodic || settings_.overwrite) return;
  FileSystem& files = parts_.environment.files;
  const Path numbered = numberedPath(settings_.model, progress.updates);
  exportModel(files, settings_.model, numbered, parts_.replicas.replica(), {},
              [&](const std::string& checksum) {
                setAsideUnlessSame(files, numbered, checksum, reporter_.log);
              });
  files.syncDirectory(directoryOf(settings_.model));
}

void TranslationJob::saved(const Generation& generation) {
  parts_.publisher.publish(generation);

  if (!writingSince_) return;
  parts_.environment.timeLimit.noteSave(std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::steady_clock::now() - *writingSince_));
}

void TranslationJob::report(const Progress& progress) {
  reporter_.info(log_.takeLine(progress, settings_.schedule.learningRate.at(progress)));
}

void TranslationJob::epochEnded(const Progress& progress) {
  reporter_.info(fmt::format("Seen {} samples", fmt::group_digits(progress.samplesInEpoch)));
  reporter_.info(fmt::format("Starting epoch {}", progress.cursor.epoch + 2));
  state_.batchesInEpoch = 0;
}

}  // namespace fermata::trainer
