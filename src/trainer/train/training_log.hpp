// Sums the cost between reports, and formats the training log's line as Marian does.

#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "fermata/scheduler.hpp"
#include "trainer/marian/progress_file.hpp"
#include "trainer/model/transformer.hpp"

namespace fermata::trainer {

/// Says how the cost is shown. Training always follows the gradient of the summed loss.
enum class CostType { Sum, PerLabel, PerSentence, Perplexity };

struct DisplayConfig {
  CostType costType = CostType::Sum;
  bool labelCounts = true;
  bool learningRate = false;
};

class TrainingLog {
 public:
  TrainingLog(const DisplayConfig& config, const Tallies& start)
      : config_(config), tallies_(start) {}

  /// `count` is the batch's share of `Tallies::count`. A result that isn't finite adds no cost.
  void add(const Step& step, const BatchSize& size, const BatchResult& result, double count);
  /// Returns the line for this period, and starts the next period. There must have been an update
  /// in this one.
  std::string takeLine(const Progress& progress, double nextLearningRate);

  const Tallies& tallies() const { return tallies_; }
  Tallies& tallies() { return tallies_; }

 private:
  using Clock = std::chrono::steady_clock;

  std::string cost(const Progress& progress) const;

  DisplayConfig config_;
  Tallies tallies_;
  std::uint64_t lastBatchLabels_ = 0;
  // The speed is measured only over this process's updates.
  Clock::time_point timedSince_ = Clock::now();
  std::uint64_t timedLabels_ = 0;
};

}  // namespace fermata::trainer
