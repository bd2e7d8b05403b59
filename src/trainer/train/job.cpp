#include "trainer/train/job.hpp"

#include <fmt/format.h>

#include <cmath>
#include <stdexcept>
#include <utility>

#include "trainer/train/file_names.hpp"
#include "trainer/train/tensor_files.hpp"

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

TranslationJob::TranslationJob(const TrainSettings& settings, Learner& learner, RunRecord start,
                               const Publisher& publisher, const LogSink& log)
    : settings_(settings),
      learner_(learner),
      publisher_(publisher),
      log_(log),
      start_(std::move(start)),
      meter_(settings.display, start_.tallies) {}

// The back end watches the same stop flag, in and between its operations.
BatchSize TranslationJob::compute(const Batch& batch, const Step& step, const StopToken& /*stop*/) {
  result_ = learner_.model.computeGradients(batch, {start_.seed, step.update});
  requireFinite(std::isfinite(result_.loss), "cost is", step.update + 1);
  requireFinite(std::isfinite(result_.gradientNorm), "gradient is", step.update + 1);
  return size_ = batch.size;
}

void TranslationJob::apply(const Step& step) {
  learner_.optimizer.apply(step, result_.gradientNorm);
  meter_.add(step, size_, result_.loss, result_.gradientNorm);
}

void TranslationJob::save(Draft& draft, const SaveRequest& request) {
  const Progress& progress = request.progress;
  RunSummary summary{.batchesInEpoch = progress.cursor.window * settings_.batching.maxiBatch +
                                       progress.cursor.batch,
                     .learningRate = settings_.schedule.learningRate.at(progress)};
  const auto writeTensors = [&](const std::string& file, const auto& produce) {
    summary.checksums[file] = draft.write(file, produce).checksum;
  };
  writeTensors(kModelFile, [&](ByteSink& sink) {
    requireFinite(writeModelFile(sink, learner_.optimizer, learner_.config), "weights are",
                  progress.updates);
  });
  writeTensors(kOptimizerFile,
               [&](ByteSink& sink) { writeOptimizerFile(sink, learner_.optimizer); });

  RunRecord record = start_;
  record.progress = progress;
  record.tallies = meter_.tallies();
  draft.write(kProgressFile, formatProgressFile(record, summary));
  draft.write(kOptionsFile, settings_.optionsYaml);
  draft.write(kDecoderFile, settings_.decoderYaml);

  // Before the commit, so that no run resumes past a numbered model that doesn't exist.
  if (request.periodic && !settings_.overwrite) publisher_.keepNumbered(draft, progress.updates);
}

void TranslationJob::saved(const Generation& generation) { publisher_.publish(generation); }

void TranslationJob::report(const Progress& progress) {
  log_(LogLevel::Info, meter_.takeLine(progress, settings_.schedule.learningRate.at(progress)));
}

void TranslationJob::epochEnded(const Progress& progress) {
  log_(LogLevel::Info, fmt::format("Seen {} samples", fmt::group_digits(progress.samplesInEpoch)));
  log_(LogLevel::Info, fmt::format("Starting epoch {}", progress.cursor.epoch + 2));
}

}  // namespace fermata::trainer
