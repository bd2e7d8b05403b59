#include "trainer/train/training_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include "base/number.hpp"

namespace fermata::trainer {

void TrainingLog::add(const Step& step, const BatchSize& size, const BatchResult& result,
                      double count) {
  tallies_.updates += 1;
  tallies_.samples += size.samples;
  tallies_.labels += size.labels;
  timedLabels_ += size.labels;
  lastBatchLabels_ = size.labels;
  if (!result.isFinite()) return;
  tallies_.loss += result.loss;
  tallies_.count += count;

  constexpr std::uint64_t kAverageOver = 100;
  const double weight = 2.0 / static_cast<double>(std::min(kAverageOver, step.update + 1) + 1);
  const double perLabel = result.gradientNorm / static_cast<double>(size.labels);
  tallies_.gradientNorm += weight * (perLabel - tallies_.gradientNorm);
}

std::string TrainingLog::cost(const Progress& progress) const {
  const auto per = [&](auto count) { return tallies_.loss / static_cast<double>(count); };
  const auto digits = [](double value) { return fmt::format("{:.8f}", value); };
  switch (config_.costType) {
    case CostType::PerLabel: return digits(per(tallies_.count));
    case CostType::PerSentence: return digits(per(tallies_.samples));
    case CostType::Perplexity: return digits(std::exp(per(tallies_.count)));
    case CostType::Sum: break;
  }
  if (!config_.labelCounts) return digits(per(tallies_.updates));
  return fmt::format("{} * {} @ {} after {}", digits(per(tallies_.count)),
                     fmt::group_digits(static_cast<std::uint64_t>(tallies_.count)),
                     fmt::group_digits(lastBatchLabels_), fmt::group_digits(progress.labels));
}

std::string TrainingLog::takeLine(const Progress& progress, double nextLearningRate) {
  const Clock::time_point now = Clock::now();
  const double seconds = secondsIn(now - timedSince_);
  std::string line = fmt::format(
      "Ep. {} : Up. {} : Sen. {} : Cost {} : Time {:.2f}s : {:.2f} words/s : gNorm {:.4f}",
      progress.cursor.epoch + 1, progress.updates, fmt::group_digits(progress.samplesInEpoch),
      cost(progress), seconds, static_cast<double>(timedLabels_) / seconds, tallies_.gradientNorm);
  if (config_.learningRate) line += fmt::format(" : L.r. {:.4e}", nextLearningRate);

  tallies_.loss = tallies_.count = 0;
  tallies_.updates = tallies_.samples = tallies_.labels = 0;
  timedSince_ = now;
  timedLabels_ = 0;
  return line;
}

}  // namespace fermata::trainer
