#include "trainer/data/batching.hpp"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "trainer/data/permutation.hpp"

namespace fermata::trainer {
namespace {

using kernels::Purpose;
using kernels::RandomStream;

void sortByLength(std::vector<SentencePair>& pairs, SortBy sortBy, const StopToken& stop) {
  if (sortBy == SortBy::Nothing) return;
  const auto key = [&](const SentencePair& pair) {
    return sortBy == SortBy::Target ? std::pair(pair.target.size(), pair.source.size())
                                    : std::pair(pair.source.size(), pair.target.size());
  };
  std::stable_sort(pairs.begin(), pairs.end(), [&](const SentencePair& a, const SentencePair& b) {
    stop.throwIfStopped();
    return key(a) < key(b);
  });
}

}  // namespace

BatchSource<Batch> batchesOf(const Corpus& corpus, const BatchingConfig& config,
                             std::uint64_t seed) {
  return [&corpus, config, seed](std::uint64_t epoch, std::uint64_t window,
                                 const StopToken& reading) -> std::optional<Window<Batch>> {
    const std::size_t batchSize = config.miniBatch;
    const std::uint64_t windowSize = batchSize * config.maxiBatch;
    const std::uint64_t begin = window * windowSize;
    if (begin >= corpus.size()) return std::nullopt;
    const std::uint64_t end = std::min(begin + windowSize, corpus.size());

    const auto time = static_cast<std::uint32_t>(epoch);
    const RandomStream sentenceOrder{seed, Purpose::SentenceOrder, 0, time};
    const auto pairs = std::make_shared<std::vector<SentencePair>>();
    pairs->reserve(end - begin);
    for (std::uint64_t i = begin; i < end; ++i) {
      reading.throwIfStopped();
      const bool shuffle = config.shuffle == Shuffle::Data;
      pairs->push_back(corpus[shuffle ? permuted(sentenceOrder, corpus.size(), i) : i]);
    }
    sortByLength(*pairs, config.sortBy, reading);

    const RandomStream batchOrder{seed, Purpose::BatchOrder, static_cast<std::uint32_t>(window),
                                  time};
    const std::size_t batches = (pairs->size() + batchSize - 1) / batchSize;
    return Window<Batch>{batches, [=](std::size_t batch, const StopToken& building) {
                           if (config.shuffle != Shuffle::None) {
                             batch = permuted(batchOrder, batches, batch);
                           }
                           const auto rest = std::span(*pairs).subspan(batch * batchSize);
                           return packBatch(rest.first(std::min(batchSize, rest.size())),
                                            config.slices, building);
                         }};
  };
}

}  // namespace fermata::trainer
