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
  const auto labels = static_cast<double>(batch.size.labels);
  const auto links = static_cast<double>(batch.links);
  const auto [weight, scaled] = settings_.alignmentLoss;
  count_ = scaled ? labels : labels + weight * links;
  const Training training{
      state_.seed, step.update, state_.marianNormGradient,
      static_cast<float>(scaled && links > 0 ? weight * labels / links : weight)};
  ReplicaGroup& replicas = parts_.replicas;
  replicas.compute(
      sendAssignments(parts_.environment.ranks, replicas.split(), batch, step, training), training);
  return batch.size;
}

BatchSize TranslationJob::exchange(const Step& step, const BatchSize& computed) {
  result_ = parts_.replicas.exchange();
  // If one batch after another fails, the fault is in the weights, and skipping can't help.
  constexpr int kMostSkippedUpdates = 10;
  const bool skips = settings_.skipsNonFiniteUpdates || parts_.environment.devices.fp16;
  if (!skips || state_.skippedUpdates >= kMostSkippedUpdates) {
    requireFinite(std::isfinite(result_.loss), "cost is", step.update + 1);
    requireFinite(std::isfinite(result_.gradientNorm), "gradient is", step.update + 1);
  }
  if (settings_.divergence && result_.isFinite()) {
    requireNoDivergence(*settings_.divergence, step.update + 1, result_.loss / count_,
                        log_.tallies());
  }
  return size_ = computed;
}

void TranslationJob::apply(const Step& step) {
  parts_.replicas.apply(step);
  log_.add(step, size_, result_, count_);
  state_.skippedUpdates = result_.isFinite() ? 0 : state_.skippedUpdates + 1;
  if (!result_.isFinite()) {
    reporter_.warn(fmt::format("Update {} is skipped, since it isn't finite", step.update + 1));
  } else if (settings_.divergence) {
    trackCost(*settings_.divergence, result_.loss / count_, log_.tallies());
  } else {
    log_.tallies().trackedCosts = 0;
  }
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

/// A numbered model is written before the commit, so that no run resumes past one that doesn't
/// exist.
void TranslationJob::writeNumberedModel(const FileContent& model, std::uint64_t update) const {
  FileSystem& files = parts_.environment.files;
  const Path numbered = numberedPath(settings_.model, update);
  exportModel(files, settings_.model, numbered, model, settings_.store.lanes, {},
              [&](const std::string& checksum) {
                setAsideUnlessSame(files, numbered, checksum, reporter_.log);
              });
  files.syncDirectory(directoryOf(settings_.model));
}

/// A validation or the end of an epoch changes no tensor, so the save after it writes only the
/// small files.
void TranslationJob::stageTensors(Draft& draft, std::uint64_t update, bool numbered) {
  const Replica& replica = parts_.replicas.replica();
  const auto reuses = [&](const std::string& file) {
    return savedUpdate_ == update && draft.reuse(file);
  };
  writingSince_ = std::chrono::steady_clock::now();
  FileContent model = modelFileContent(replica.optimizer, replica.model.config(),
                                       [update] { requireFinite(false, "weights are", update); });
  if (reuses(kModelFile)) {
    if (numbered) writeNumberedModel(model, update);
  } else {
    // A stop can overtake only the staged files, so this step comes before them.
    if (numbered)
      draft.then([this, update](Draft& it) { writeNumberedModel(it.staged(kModelFile), update); });
    draft.stage(kModelFile, std::move(model));
  }
  if (reuses(kOptimizerFile)) return writingSince_.reset();
  draft.stage(kOptimizerFile, optimizerFileContent(replica.optimizer));
}

void TranslationJob::writeSmallFiles(Draft& draft, TrainingState state) const {
  state.fileChecksums.clear();
  for (const std::string& file : {kModelFile, kOptimizerFile})
    state.fileChecksums[file] = draft.record(file).checksum;
  const double learningRate = settings_.schedule.learningRate.at(state.progress);
  draft.write(kProgressFile, formatProgressFile(state, learningRate, settings_.validation));
  draft.write(kOptionsFile, settings_.optionsYaml);
  draft.write(kDecoderFile, settings_.decoder.yamlFor(settings_.model));
  if (!replaced_.empty()) {
    std::string lines;
    for (const auto& [name, checksum] : replaced_) lines += checksum + "\n";
    draft.write(kReplacedFile, lines);
  }
  parts_.publisher.announceSave();
}

void TranslationJob::save(Draft& draft, const SaveRequest& request) {
  hasWritten_ = true;
  TrainingState state = state_;  // It is a copy, since later updates change `state_`.
  state.progress = beingSaved_ = request.progress;
  state.tallies = log_.tallies();
  stageTensors(draft, request.progress.updates, request.periodic && !settings_.overwrite);
  draft.then([this, state = std::move(state)](Draft& it) { writeSmallFiles(it, state); });
}

void TranslationJob::saved(const Generation& generation) {
  lastSaved_ = beingSaved_;
  savedUpdate_ = lastSaved_.updates;
  replaced_.clear();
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
