#include "trainer/data/epochs.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "trainer/data/permutation.hpp"

namespace fermata::trainer {
namespace {

class Epochs {
 public:
  Epochs(const Corpus& corpus, const BatchingConfig& config, std::uint64_t seed,
         std::uint64_t poolUnits)
      : corpus_(corpus), config_(config), seed_(seed) {
    // Make the pools equal in size, so that the last isn't a few blocks that mix with nothing else.
    const auto divideUp = [](std::uint64_t a, std::uint64_t b) { return (a + b - 1) / b; };
    const std::uint64_t windows = divideUp(corpus.pairs(), config.windowSize());
    const std::uint64_t pools = divideUp(corpus.units(), poolUnits);
    poolSize_ = std::max<std::uint64_t>(1, windows / pools) * config.windowSize();
  }

  std::optional<Window<Batch>> open(Cursor at, const StopToken& stop) {
    const std::uint64_t begin = at.window * config_.windowSize();
    if (begin >= corpus_.pairs()) return std::nullopt;
    load(at.epoch, begin / poolSize_, stop);

    const std::vector<PackedPair>& all = pool_->pairs;
    const std::uint64_t first = begin % poolSize_;
    std::vector<PackedPair> pairs(std::min(config_.windowSize(), all.size() - first));
    const auto order = shuffleOf(kernels::Purpose::SentenceOrder, seed_, pool_->number, at.epoch);
    for (std::uint64_t i = 0; i < pairs.size(); ++i) {
      stop.throwIfStopped();
      pairs[i] = all[shuffles() ? permuted(order, all.size(), first + i) : first + i];
    }
    return batchesOfWindow(std::move(pairs), pool_, config_, seed_, at, stop);
  }

 private:
  struct Pool {
    std::uint64_t epoch;
    std::uint64_t number;
    Records records;
    std::vector<PackedPair> pairs;
  };

  bool shuffles() const { return config_.shuffle == Shuffle::Data; }

  void orderBlocks(std::uint64_t epoch, const StopToken& stop) {
    constexpr std::uint64_t kSiteOfNoPool = (1U << 30) - 1;
    const auto order = shuffleOf(kernels::Purpose::SentenceOrder, seed_, kSiteOfNoPool, epoch);
    blocks_.clear();
    starts_ = {0};
    for (std::uint64_t i = 0; i < corpus_.blocks(); ++i) {
      stop.throwIfStopped();
      blocks_.push_back(shuffles() ? permuted(order, corpus_.blocks(), i) : i);
      starts_.push_back(starts_.back() + corpus_.pairsIn(blocks_.back()));
    }
  }

  void load(std::uint64_t epoch, std::uint64_t number, const StopToken& stop) {
    const bool sameEpoch = pool_ && pool_->epoch == epoch;
    if (sameEpoch && pool_->number == number) return;
    pool_.reset();  // Free the old pool first, so that two never exist together.
    if (!sameEpoch) orderBlocks(epoch, stop);

    // The first and last blocks may belong partly to the neighbouring pools.
    const std::uint64_t begin = number * poolSize_;
    const std::uint64_t end = std::min(begin + poolSize_, corpus_.pairs());
    const auto first = std::upper_bound(starts_.begin(), starts_.end(), begin) - 1;
    const auto last = std::lower_bound(first, starts_.end(), end);
    const auto pool = std::make_shared<Pool>(Pool{
        epoch, number,
        corpus_.read(std::span(blocks_).subspan(first - starts_.begin(), last - first), stop)});
    pool->pairs.reserve(*last - *first);
    viewRecords(pool->records, pool->pairs);
    pool->pairs.resize(end - *first);
    pool->pairs.erase(pool->pairs.begin(),
                      pool->pairs.begin() + static_cast<std::ptrdiff_t>(begin - *first));
    pool_ = pool;
  }

  const Corpus& corpus_;
  BatchingConfig config_;
  std::uint64_t seed_;
  std::uint64_t poolSize_;

  std::shared_ptr<const Pool> pool_;
  std::vector<std::uint32_t> blocks_;  // The blocks, in the order of the pool's epoch.
  std::vector<std::uint64_t> starts_;  // The number of pairs before each block, and then the total.
};

}  // namespace

BatchSource<Batch> batchesOf(const Corpus& corpus, const BatchingConfig& config, std::uint64_t seed,
                             std::uint64_t poolUnits) {
  return [epochs = std::make_shared<Epochs>(corpus, config, seed, poolUnits)](
             std::uint64_t epoch, std::uint64_t window, const StopToken& stop) {
    return epochs->open({epoch, window}, stop);
  };
}

Cursor cursorAfter(const BatchSource<Batch>& source, const BatchingConfig& config,
                   std::uint64_t epoch, std::uint64_t samples, const StopToken& stop) {
  Cursor at{epoch, samples / config.windowSize()};
  const std::optional<Window<Batch>> window = source(epoch, at.window, stop);
  for (std::uint64_t seen = 0;
       window && at.batch < window->batches && seen < samples % config.windowSize();) {
    seen += window->build(at.batch++, stop).size.samples;
  }
  return at;
}

}  // namespace fermata::trainer
