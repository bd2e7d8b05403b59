#include "trainer/search/test_set.hpp"

#include <algorithm>
#include <numeric>

namespace fermata::trainer {
namespace {

constexpr std::size_t kMaxTokens = 8192;  // This limits the memory of one pass.

/// Runs `pass` on the pairs, and cuts its result into one part for each, of `sizeOf(pair)` numbers.
template <class SizeOf>
std::vector<std::vector<float>> runOnPairs(
    Transformer& model, std::vector<float> (Transformer::*pass)(const MicroBatch&),
    std::span<const SentencePair> pairs, SizeOf sizeOf, const StopToken& stop) {
  std::size_t tokens = 0;
  for (const SentencePair& pair : pairs) tokens += pair.source.size() + pair.target.size();
  const auto passes = static_cast<int>((tokens + kMaxTokens - 1) / kMaxTokens);
  std::vector<std::vector<float>> parts;
  for (const MicroBatch& microBatch : packBatch(pairs, passes, stop).microBatches) {
    const std::vector<float> all = (model.*pass)(microBatch);
    stop.throwIfStopped();  // After a stop, the device's results are undefined.
    for (std::span<const float> rest = all; !rest.empty();) {
      const std::span<const float> own = rest.first(sizeOf(pairs[parts.size()]));
      parts.emplace_back(own.begin(), own.end());
      rest = rest.subspan(own.size());
    }
  }
  return parts;
}

}  // namespace

TestSet::TestSet(std::span<const TextPair> text, const Vocabularies& vocabularies,
                 const Limits& limits, const StopToken& stop)
    : tokens_(text.size()) {
  const std::size_t mostWords = limits.length - 1;
  for (std::size_t place = 0; place < text.size(); ++place) {
    stop.throwIfStopped();
    auto& sides = tokens_[place];
    for (const int side : {0, 1}) vocabularies[side].encode(text[place][side], sides[side]);
    if (std::max(sides[0].size(), sides[1].size()) > mostWords)
      cropped_.push_back({place, sides[0].size() > mostWords ? 0 : 1});
    for (const int side : {0, 1}) {
      sides[side].resize(std::min(sides[side].size(), mostWords));
      sides[side].push_back(vocabularies[side].end());
    }
  }

  Group order(text.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) {
    return tokens_[a][0].size() < tokens_[b][0].size();
  });
  std::array<std::size_t, 2> tokens{};
  for (const std::size_t place : order) {
    const auto& [source, target] = tokens_[place];
    tokens = {tokens[0] + source.size(), tokens[1] + target.size()};
    if (groups_.empty() || std::ssize(groups_.back()) == limits.sentences ||
        tokens[0] > limits.sourceTokens || tokens[0] + tokens[1] > kMaxTokens) {
      groups_.emplace_back();
      tokens = {source.size(), target.size()};
    }
    groups_.back().push_back(place);
  }
}

std::vector<SentencePair> TestSet::pairsOf(const Group& group) const {
  std::vector<SentencePair> pairs;
  pairs.reserve(group.size());
  for (const std::size_t place : group) pairs.push_back({tokens_[place][0], tokens_[place][1]});
  return pairs;
}

std::vector<std::vector<float>> scorePairs(Transformer& model, std::span<const SentencePair> pairs,
                                           const StopToken& stop) {
  const auto labels = [](const SentencePair& pair) { return pair.target.size(); };
  return runOnPairs(model, &Transformer::score, pairs, labels, stop);
}

std::vector<std::vector<float>> alignPairs(Transformer& model, std::span<const SentencePair> pairs,
                                           const StopToken& stop) {
  const auto cells = [](const SentencePair& pair) {
    return pair.target.size() * pair.source.size();
  };
  return runOnPairs(model, &Transformer::align, pairs, cells, stop);
}

}  // namespace fermata::trainer
