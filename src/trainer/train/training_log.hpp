#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "fermata/scheduler.hpp"
#include "trainer/marian/progress_file.hpp"

namespace fermata::trainer {

/// How the cost is shown. Whichever it is, training follows the gradient of the summed loss.
enum class CostType { Sum, PerLabel, PerSentence, Perplexity };

struct DisplayConfig {
  CostType costType = CostType::Sum;
  bool labelCounts = true;
  bool learningRate = false;
};

/// Keeps the tallies, and makes Marian's log line of them.
class TrainingLog {
 public:
  TrainingLog(const DisplayConfig& config, const Tallies& start)
      : config_(config), tallies_(start) {}

  void add(const Step& step, const BatchSize& size, double loss, double gradientNorm);
  /// Starts the next period. There must have been an update in this one.
  std::string takeLine(const Progress& progress, double nextLearningRate);

  const Tallies& tallies() const { return tallies_; }

 private:
  using Clock = std::chrono::steady_clock;

  std::string cost(const Progress& progress) const;

  DisplayConfig config_;
  Tallies tallies_;
  std::uint64_t lastBatchLabels_ = 0;
  // Speed is that of this process alone.
  Clock::time_point timedSince_ = Clock::now();
  std::uint64_t timedLabels_ = 0;
};

}  // namespace fermata::trainer
