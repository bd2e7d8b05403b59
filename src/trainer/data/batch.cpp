#include "trainer/data/batch.hpp"

#include <algorithm>
#include <limits>

#include "kernels/operations.hpp"

namespace fermata::trainer {
namespace {

using SideOf = std::span<const Token> SentencePair::*;

class SlicePacker {
 public:
  SlicePacker(std::span<const SentencePair> pairs, const StopToken& stop)
      : pairs_(pairs), stop_(stop) {}

  Slice pack(const Slice& before, bool withSegments) && {
    constexpr SideOf kSource = &SentencePair::source;
    constexpr SideOf kTarget = &SentencePair::target;
    slice_.sentences = static_cast<int>(pairs_.size());
    slice_.sourcePairs = packPairs(kSource, kSource, before.sourcePairs);
    slice_.targetPairs = packPairs(kTarget, kTarget, before.targetPairs);
    slice_.crossPairs = packPairs(kTarget, kSource, before.crossPairs);

    const auto token = [](std::span<const Token> sentence, int i) { return sentence[i]; };
    const auto previous = [](std::span<const Token> sentence, int i) {
      return i > 0 ? sentence[i - 1] : kernels::kNoToken;
    };
    slice_.source = packSide(kSource, token, before.source);
    slice_.target = packSide(kTarget, previous, before.target);
    slice_.labels = perRow(kTarget, token);
    if (withSegments) {
      for (Slice::Side* side : {&slice_.source, &slice_.target}) {
        stop_.throwIfStopped();
        side->segments = kernels::appendSegments(
            std::span(slice_.arrays).subspan(side->tokens, side->rows), slice_.arrays);
      }
    }
    return std::move(slice_);
  }

 private:
  template <class Value>
  Slice::Offset perRow(SideOf side, Value value) {
    const Slice::Offset offset = slice_.arrays.size();
    for (const SentencePair& pair : pairs_) {
      stop_.throwIfStopped();
      const int length = static_cast<int>((pair.*side).size());
      for (int i = 0; i < length; ++i) slice_.arrays.push_back(value(pair.*side, i));
    }
    return offset;
  }

  template <class Count>
  Slice::Offset runningSum(Count count) {
    const Slice::Offset offset = slice_.arrays.size();
    std::size_t total = 0;
    slice_.arrays.push_back(0);
    for (const SentencePair& pair : pairs_) {
      total += count(pair);
      if (total > std::numeric_limits<std::int32_t>::max()) {
        throw InputError("a batch is too large: lower --mini-batch or raise --optimizer-delay");
      }
      slice_.arrays.push_back(static_cast<std::int32_t>(total));
    }
    return offset;
  }

  template <class Value>
  Slice::Side packSide(SideOf side, Value token, const Slice::Side& before) {
    std::size_t longest = 0;
    for (const SentencePair& pair : pairs_) longest = std::max(longest, (pair.*side).size());
    return {.tokens = perRow(side, token),
            .positions = perRow(side, [](auto /*sentence*/, int i) { return i; }),
            .starts = runningSum([&](const SentencePair& pair) { return (pair.*side).size(); }),
            .rows = slice_.arrays.back(),
            .longest = static_cast<int>(longest),
            .rowsBefore = before.rowsBefore + before.rows};
  }

  Slice::Pairs packPairs(SideOf queries, SideOf keys, const Slice::Pairs& before) {
    return {.starts = runningSum([&](const SentencePair& pair) {
              return (pair.*queries).size() * (pair.*keys).size();
            }),
            .count = slice_.arrays.back(),
            .countBefore = before.countBefore + before.count};
  }

  std::span<const SentencePair> pairs_;
  const StopToken& stop_;
  Slice slice_;
};

}  // namespace

std::span<const Slice> shareOf(std::span<const Slice> slices, std::size_t taker,
                               std::size_t takers) {
  const std::size_t each = slices.size() / takers;
  const std::size_t over = slices.size() % takers;
  return slices.subspan(taker * each + std::min(taker, over), each + (taker < over ? 1 : 0));
}

Batch packBatch(std::span<const SentencePair> pairs, int slices, const StopToken& stop,
                bool withSegments) {
  const std::size_t parts = std::min<std::size_t>(slices, pairs.size());
  const Slice none;
  Batch batch{.size = {.samples = pairs.size()}};
  // A target token costs about twice as much, for the second attention and the logits.
  const auto workOf = [](const SentencePair& pair) {
    return pair.source.size() + 2 * pair.target.size();
  };
  std::size_t left = 0;
  for (const SentencePair& pair : pairs) left += workOf(pair);
  for (std::size_t part = 0, end = 0; part < parts; ++part) {
    // A pair goes where most of it falls, but each part is to have one.
    const std::size_t begin = end;
    const std::size_t share = left / (parts - part);
    std::size_t taken = workOf(pairs[end++]);
    while (pairs.size() - end >= parts - part && taken + workOf(pairs[end]) / 2 < share)
      taken += workOf(pairs[end++]);
    left -= taken;
    batch.slices.push_back(SlicePacker(pairs.subspan(begin, end - begin), stop)
                               .pack(part == 0 ? none : batch.slices.back(), withSegments));
    batch.size.labels += batch.slices.back().target.rows;
  }
  return batch;
}

}  // namespace fermata::trainer
