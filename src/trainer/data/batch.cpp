#include "trainer/data/batch.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "kernels/operations.hpp"

namespace fermata::trainer {
namespace {

using SideOf = std::span<const Token> SentencePair::*;

class MicroBatchPacker {
 public:
  MicroBatchPacker(std::span<const SentencePair> pairs, const StopToken& stop)
      : pairs_(pairs), stop_(stop) {}

  MicroBatch pack(const MicroBatch& before, bool withSegments) && {
    constexpr SideOf kSource = &SentencePair::source;
    constexpr SideOf kTarget = &SentencePair::target;
    microBatch_.sentences = static_cast<int>(pairs_.size());
    microBatch_.sourcePairs = packPairs(kSource, kSource, before.sourcePairs);
    microBatch_.targetPairs = packPairs(kTarget, kTarget, before.targetPairs);
    microBatch_.crossPairs = packPairs(kTarget, kSource, before.crossPairs);

    const auto token = [](std::span<const Token> sentence, int i) { return sentence[i]; };
    const auto previous = [](std::span<const Token> sentence, int i) {
      return i > 0 ? sentence[i - 1] : kernels::kNoToken;
    };
    microBatch_.source = packSide(kSource, token, before.source);
    microBatch_.target = packSide(kTarget, previous, before.target);
    microBatch_.labels = perRow(kTarget, token);
    if (!pairs_.front().annotations.empty()) addAnnotations();
    if (withSegments) {
      for (MicroBatch::Side* side : {&microBatch_.source, &microBatch_.target}) {
        stop_.throwIfStopped();
        side->segments = kernels::appendSegments(
            std::span(microBatch_.arrays).subspan(side->tokens, side->rows), microBatch_.arrays);
      }
    }
    return std::move(microBatch_);
  }

 private:
  void addAnnotations() {
    std::vector<std::int32_t> starts{0};
    std::vector<std::int32_t> keys;
    std::vector<std::int32_t> weights;
    for (const SentencePair& pair : pairs_) {
      stop_.throwIfStopped();
      const auto [links, factors] = unpackAnnotations(pair.annotations);
      auto link = links.begin();
      for (std::int32_t i = 0; i < std::ssize(pair.target); ++i) {
        for (; link != links.end() && link->target == i; ++link) keys.push_back(link->source);
        starts.push_back(static_cast<std::int32_t>(keys.size()));
        if (!factors.empty())
          weights.push_back(std::bit_cast<std::int32_t>(factors[factors.size() > 1 ? i : 0]));
      }
    }
    std::vector<std::int32_t>& arrays = microBatch_.arrays;
    const auto append = [&](const std::vector<std::int32_t>& array) {
      arrays.insert(arrays.end(), array.begin(), array.end());
      return arrays.size() - array.size();
    };
    if (!keys.empty()) microBatch_.links = {append(starts), append(keys), starts.back()};
    if (!weights.empty()) microBatch_.weights = append(weights);
  }

  template <class Value>
  MicroBatch::Offset perRow(SideOf side, Value value) {
    const MicroBatch::Offset offset = microBatch_.arrays.size();
    for (const SentencePair& pair : pairs_) {
      stop_.throwIfStopped();
      const int length = static_cast<int>((pair.*side).size());
      for (int i = 0; i < length; ++i) microBatch_.arrays.push_back(value(pair.*side, i));
    }
    return offset;
  }

  template <class Count>
  MicroBatch::Offset runningSum(Count count) {
    const MicroBatch::Offset offset = microBatch_.arrays.size();
    std::size_t total = 0;
    microBatch_.arrays.push_back(0);
    for (const SentencePair& pair : pairs_) {
      total += count(pair);
      if (total > std::numeric_limits<std::int32_t>::max()) {
        throw InputError("a batch is too large: lower --mini-batch or raise --optimizer-delay");
      }
      microBatch_.arrays.push_back(static_cast<std::int32_t>(total));
    }
    return offset;
  }

  template <class Value>
  MicroBatch::Side packSide(SideOf side, Value token, const MicroBatch::Side& before) {
    std::size_t longest = 0;
    for (const SentencePair& pair : pairs_) longest = std::max(longest, (pair.*side).size());
    return {.tokens = perRow(side, token),
            .positions = perRow(side, [](auto /*sentence*/, int i) { return i; }),
            .starts = runningSum([&](const SentencePair& pair) { return (pair.*side).size(); }),
            .rows = microBatch_.arrays.back(),
            .longest = static_cast<int>(longest),
            .rowsBefore = before.rowsBefore + before.rows};
  }

  MicroBatch::Pairs packPairs(SideOf queries, SideOf keys, const MicroBatch::Pairs& before) {
    return {.starts = runningSum([&](const SentencePair& pair) {
              return (pair.*queries).size() * (pair.*keys).size();
            }),
            .count = microBatch_.arrays.back(),
            .countBefore = before.countBefore + before.count};
  }

  std::span<const SentencePair> pairs_;
  const StopToken& stop_;
  MicroBatch microBatch_;
};

}  // namespace

void assignParts(Batch& batch, int parts) {
  const int count = static_cast<int>(batch.microBatches.size());
  for (int part = 0, next = 0; next < count; ++part) {
    for (int left = count / parts + (part < count % parts ? 1 : 0); left > 0; --left)
      batch.microBatches[next++].part = part;
  }
}

std::span<const MicroBatch> microBatchesOf(std::span<const MicroBatch> microBatches, int firstPart,
                                           int parts) {
  const auto startOf = [&](int part) {
    return std::ranges::lower_bound(microBatches, part, {}, &MicroBatch::part);
  };
  return {startOf(firstPart), startOf(firstPart + parts)};
}

Batch packBatch(std::span<const SentencePair> pairs, int microBatches, const StopToken& stop,
                bool withSegments) {
  const std::size_t parts = std::min<std::size_t>(microBatches, pairs.size());
  const MicroBatch none;
  Batch batch{.size = {.samples = pairs.size()}};
  // A target token costs about twice as much as a source token, because of the second attention and
  // the logits.
  const auto workOf = [](const SentencePair& pair) {
    return pair.source.size() + 2 * pair.target.size();
  };
  std::size_t left = 0;
  for (const SentencePair& pair : pairs) left += workOf(pair);
  for (std::size_t part = 0, end = 0; part < parts; ++part) {
    // A pair goes to the part that most of its work falls in, but every part gets at least one.
    const std::size_t begin = end;
    const std::size_t share = left / (parts - part);
    std::size_t taken = workOf(pairs[end++]);
    while (pairs.size() - end >= parts - part && taken + workOf(pairs[end]) / 2 < share)
      taken += workOf(pairs[end++]);
    left -= taken;
    batch.microBatches.push_back(
        MicroBatchPacker(pairs.subspan(begin, end - begin), stop)
            .pack(part == 0 ? none : batch.microBatches.back(), withSegments));
    const MicroBatch& packed = batch.microBatches.back();
    batch.size.labels += packed.target.rows;
    if (packed.links) batch.links += packed.links->count;
  }
  return batch;
}

}  // namespace fermata::trainer
