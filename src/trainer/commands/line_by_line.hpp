// Implements what `decode` and `score` share. Both read a window of lines, compute it in batches on
// all their devices, and print the results in the order of the input.

#pragma once

#include <functional>

#include "cli/options.hpp"
#include "trainer/inference/resumable_output.hpp"
#include "trainer/search/test_set.hpp"

namespace fermata::trainer {

inline constexpr const char* kTrainedModelHelp = R"(
The options of the model come from its file. They need to be given only if it has none.
From files to a file, it exits with 143 on SIGTERM, and the same command then carries on.
)";

/// What one device computes at once.
struct LineBatch {
  const Ensemble& models;
  const Vocabularies& vocabularies;
  std::vector<SentencePair> pairs;
  std::vector<std::uint64_t> lines;  ///< The number of each pair in the input, from 0.
  std::uint64_t seed;
};

struct LineTask {
  TextFiles files;
  std::optional<SearchConfig> search;  ///< If it is set, the input has only sources.
  /// Returns the result of each pair. Each device calls it on a thread of its own.
  std::function<std::vector<std::string>(const LineBatch&)> compute;
  /// If these two are set, no result is printed. The first adds each result to the totals, in the
  /// order of the input, and the second returns the whole output.
  std::function<void(const std::string&, CostTotals&)> add;
  std::function<std::string(const CostTotals&, std::uint64_t lines)> summarise;
};

/// Throws `Stopped`, `InputError`, or any error of the devices or the output.
void runLineByLine(const LineTask& task, const Options& options, const StopToken& stop,
                   const Reporter& reporter);

}  // namespace fermata::trainer
