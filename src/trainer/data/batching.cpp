#include "trainer/data/batching.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "trainer/data/permutation.hpp"
#include "trainer/data/resampling.hpp"

namespace fermata::trainer {
namespace {

/// Sorts by one of the two lengths. This is a counting sort, so it is stable.
void sortByLength(std::vector<PackedPair>& pairs, std::uint32_t PackedPair::*length,
                  const StopToken& stop) {
  std::vector<std::size_t> starts;
  for (const PackedPair& pair : pairs) {
    if (pair.*length + 2 > starts.size()) starts.resize(pair.*length + 2);
    ++starts[pair.*length + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<PackedPair> sorted(pairs.size());
  for (const PackedPair& pair : pairs) {
    stop.throwIfStopped();
    sorted[starts[pair.*length]++] = pair;
  }
  pairs = std::move(sorted);
}

struct BatchPlan {
  std::size_t begin = 0;
  std::size_t size = 0;
  std::uint64_t words = 0;
  std::uint64_t bytes = 0;
};

std::vector<BatchPlan> planBatches(const std::vector<PackedPair>& pairs,
                                   const BatchingConfig& config) {
  const auto isFull = [&](const BatchPlan& batch, std::uint64_t moreBytes) {
    if (config.bytes > 0) return batch.bytes + moreBytes > config.bytes;
    if (config.words > 0) return batch.words > config.words;
    return batch.size == static_cast<std::size_t>(config.miniBatch);
  };
  std::vector<BatchPlan> plans;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const std::uint64_t bytes = config.cost.of(pairs[i].sourceLength, pairs[i].targetLength);
    if (plans.empty() || isFull(plans.back(), bytes)) plans.push_back({.begin = i});
    plans.back().size += 1;
    plans.back().words += pairs[i].sourceLength;
    plans.back().bytes += bytes;
  }
  return plans;
}

/// Returns the smallest number of micro-batches with which each one fits in memory.
std::uint64_t microBatchesToFit(std::span<const PackedPair> pairs, const BatchingConfig& config) {
  const std::uint64_t budget = config.microBatchBytes;
  if (budget == 0) return 1;
  const auto& [each, perLogitRow, mostLogitRows] = config.footprint;
  std::uint64_t bytes = 0;
  std::uint64_t allLogits = 0;
  for (const PackedPair& pair : pairs) {
    bytes += each.of(pair.sourceLength, pair.targetLength);
    allLogits += perLogitRow * pair.targetLength;
  }
  // A small micro-batch holds all its logits at once, and a large one holds a fixed number of rows.
  const std::uint64_t besideLogits = budget - std::min(perLogitRow * mostLogitRows, budget / 4 * 3);
  return std::min((bytes + allLogits - 1) / budget, (bytes - 1) / besideLogits) + 1;
}

}  // namespace

Window<Batch> batchesOfWindow(std::vector<PackedPair> pairs, std::shared_ptr<const void> records,
                              const BatchingConfig& config, std::uint64_t seed, Cursor window,
                              const StopToken& stop) {
  if (config.resampler) records = config.resampler->resample(pairs, seed, window, stop);
  if (config.sortBy != SortBy::Nothing) {
    const bool byTarget = config.sortBy == SortBy::Target;
    sortByLength(pairs, byTarget ? &PackedPair::sourceLength : &PackedPair::targetLength, stop);
    sortByLength(pairs, byTarget ? &PackedPair::targetLength : &PackedPair::sourceLength, stop);
  }
  struct Held {
    std::vector<BatchPlan> plans;
    std::vector<PackedPair> pairs;
    std::shared_ptr<const void> records;
  };
  const auto held = std::make_shared<Held>(Held{planBatches(pairs, config)});
  held->pairs = std::move(pairs);
  held->records = std::move(records);

  const auto order = shuffleOf(kernels::Purpose::BatchOrder, seed, window.window, window.epoch);
  return {held->plans.size(), [=](std::size_t batch, const StopToken& building) {
            if (config.shuffle != Shuffle::None) batch = permuted(order, held->plans.size(), batch);
            const BatchPlan& plan = held->plans[batch];
            const auto some =
                std::span<const PackedPair>(held->pairs).subspan(plan.begin, plan.size);
            const std::uint64_t toFit = microBatchesToFit(some, config);
            const std::uint64_t each =
                std::max<std::uint64_t>(config.microBatches, (toFit - 1) / config.parts + 1);
            std::vector<Token> tokens;
            Batch packed = packBatch(unpack(some, tokens, building),
                                     static_cast<int>(std::min(each * config.parts, plan.size)),
                                     building, config.withSegments);
            assignParts(packed, config.parts);
            return packed;
          }};
}

}  // namespace fermata::trainer
