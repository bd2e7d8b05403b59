#include "trainer/train/training_data.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "trainer/data/epochs.hpp"
#include "trainer/data/resampling.hpp"
#include "trainer/data/stream.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/model/arena.hpp"
#include "trainer/model/batch_cost.hpp"
#include "trainer/model/footprint.hpp"

namespace fermata::trainer {
namespace {

const std::string kStreamText = "stream";

void restartEpoch(TrainingState& state) {
  state.progress.cursor = {.epoch = state.progress.cursor.epoch};
  state.progress.samplesInEpoch = state.batchesInEpoch = 0;
}

}  // namespace

TrainingData::TrainingData(const TrainSettings& settings, const Environment& environment,
                           const Vocabularies& vocabularies, const ModelConfig& model,
                           kernels::Type precision, int parts, TrainingState& state)
    : settings_(settings),
      env_(environment),
      vocabularies_(vocabularies),
      batching_(settings.batching) {
  batching_.parts = parts;
  batching_.withSegments = environment.backend().needsSegments();
  if (settings.samplingAlphas != std::array<double, 2>{}) {
    batching_.resampler = std::make_shared<PairResampler>(vocabularies, settings.samplingAlphas,
                                                          settings.corpus, env_.reporter);
  }
  if (const int ranks = env_.ranks.rankInfo().ranks; ranks > 1 && !settings.workspace) {
    env_.reporter.info(fmt::format(
        "[batching] The {0} ranks share each batch. Marian gives each rank a batch of its own; to "
        "match that, multiply --mini-batch{1} by {0}",
        ranks, batching_.words > 0 ? "-words" : ""));
  }
  fitWorkspace(model, precision, state);
  if (settings.corpus.files.isStream()) {
    followChanges(state, kStreamText);
    return;
  }
  preparation_.emplace(FileSystem::posix(), settings.corpusFolder, settings.corpus, vocabularies,
                       env_.reporter);
  followChanges(state,
                state.textChecksum.empty() ? "" : preparation_->textChecksum(env_.stop.token()));
}

void TrainingData::open(TrainingState& state) {
  state.orderOptions = settings_.orderOptions;
  if (preparation_) {
    corpus_ = preparation_->open(env_.stop.token());
    state.textChecksum = preparation_->textChecksum(env_.stop.token());
    if (state.fromMarian) findPlaceOfMarian(state);
    return;
  }
  state.textChecksum = kStreamText;
  // A stream can't be read again, so the rest of the last window is lost.
  if (Cursor& cursor = state.progress.cursor; cursor.batch > 0)
    cursor = {cursor.epoch, cursor.window + 1};
  env_.reporter.info(fmt::format("[data] Reading {} as a stream, {} pairs at a time",
                                 settings_.corpus.files.describe(),
                                 fmt::group_digits(batching_.windowSize())));
}

/// Refuses to resume, or restarts the epoch, if the data or its order has changed. The cursor would
/// have no meaning then.
void TrainingData::followChanges(TrainingState& state, const std::string& textChecksum) const {
  if (state.textChecksum == kStreamText && textChecksum == kStreamText) return;
  // Release 0.1.0 had no subword sampling, and so didn't save this option.
  if (!state.orderOptions.empty()) state.orderOptions.try_emplace("sentencepiece-alphas", "0 0");
  std::vector<std::string> changes = changedOptions(state.orderOptions, settings_.orderOptions);
  if (!state.textChecksum.empty() && state.textChecksum != textChecksum) {
    changes.push_back(
        fmt::format("the training text, in {}, has changed", settings_.corpus.files.describe()));
  }
  if (changes.empty()) return;
  // As with a pipe, standard input may bring new text once the previous text has been used up.
  const bool isNextInput =
      isStandardInput(settings_.corpus.files.paths[0]) &&
      (state.textChecksum == kStreamText ||
       (settings_.endsWithInput && state.progress.finished && state.textChecksum != textChecksum));
  if (!settings_.acceptNewData && !isNextInput) {
    throw InputError(fmt::format(
        "cannot resume '{}' at its place in the data: {}. Give --no-restore-corpus to go on from "
        "the start of the epoch",
        settings_.model.string(), fmt::join(changes, "; ")));
  }
  env_.reporter.info(fmt::format("Starting the epoch again: {}", fmt::join(changes, "; ")));
  restartEpoch(state);
  if (!settings_.endsWithInput) return;
  state.progress.cursor = {};
  state.progress.finished = false;
}

void TrainingData::fitWorkspace(const ModelConfig& model, kernels::Type precision,
                                TrainingState& state) {
  if (!settings_.workspace) {
    state.batchBytes = 0;
    return;
  }
  constexpr std::int64_t kMebibyte = 1 << 20;
  const auto capacity = static_cast<std::int64_t>(env_.backend().capacity());
  const std::int64_t workspace =
      *settings_.workspace * kMebibyte + (*settings_.workspace < 0 ? capacity : 0);
  if (workspace < kMebibyte) {
    throw InputError(fmt::format("--workspace {} leaves nothing of the device's {} MiB",
                                 *settings_.workspace, capacity / kMebibyte));
  }
  batching_.cost = batchCostOf(model);
  batching_.footprint = footprintOf(model, precision, !settings_.corpus.files.columns().empty());
  batching_.microBatchBytes = Arena::usableOf(workspace);

  constexpr std::uint64_t kTypical = 25;
  const std::uint64_t wanted =
      costToFill(model, workspace) * batching_.microBatches * state.batchParts;
  if (state.fromMarian && state.progress.updates > 0) {
    // Marian doesn't record the size that it found to fit, so this estimates it from the mean
    // batch.
    state.batchBytes = state.progress.labels / state.progress.updates *
                       batching_.cost.of(kTypical, kTypical) / kTypical;
  }
  if (state.batchBytes == 0) state.batchBytes = wanted;
  batching_.bytes = state.batchBytes;
  env_.reporter.info(fmt::format("[batching] A batch holds {} pairs of {} tokens a side{}",
                                 fmt::group_digits(std::max<std::uint64_t>(
                                     1, batching_.bytes / batching_.cost.of(kTypical, kTypical))),
                                 kTypical,
                                 state.batchBytes == wanted
                                     ? ""
                                     : ", as it has so far; --workspace, --optimizer-delay and "
                                       "--batch-parts now only split it"));
}

void TrainingData::findPlaceOfMarian(TrainingState& state) const {
  Progress& progress = state.progress;
  if (settings_.acceptNewData) return restartEpoch(state);
  progress.cursor = cursorAfter(source(state.seed), batching_, progress.cursor.epoch,
                                progress.samplesInEpoch, env_.stop.token());
  if (batching_.shuffle != Shuffle::None && progress.samplesInEpoch > 0) {
    env_.reporter.info(
        "Marian shuffles otherwise, so the rest of this epoch repeats some pairs and misses "
        "others");
  }
}

BatchSource<Batch> TrainingData::source(std::uint64_t seed) const {
  if (corpus_) return batchesOf(*corpus_, batching_, seed);
  return batchesOfStream(settings_.corpus, vocabularies_, batching_, seed, env_.reporter);
}

}  // namespace fermata::trainer
