#include "trainer/search/test_set.hpp"

#include <algorithm>
#include <numeric>

namespace fermata::trainer {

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
    for (std::vector<Token>& words : sides) {
      words.resize(std::min(words.size(), mostWords));
      words.push_back(Vocabulary::kEnd);
    }
  }

  Group order(text.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) {
    return tokens_[a][0].size() < tokens_[b][0].size();
  });
  constexpr std::size_t kMaxTokens = 8192;  // This limits the memory of one pass.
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

std::vector<std::vector<float>> TestSet::score(Transformer& model, const Group& group,
                                               const StopToken& stop) const {
  const std::vector<float> all = model.score(packBatch(pairsOf(group), 1, stop).microBatches.at(0));
  stop.throwIfStopped();  // After a stop, the device's results are undefined.
  std::vector<std::vector<float>> scores;
  std::span<const float> rest = all;
  for (const std::size_t place : group) {
    const std::span<const float> own = rest.first(tokens_[place][1].size());
    scores.emplace_back(own.begin(), own.end());
    rest = rest.subspan(own.size());
  }
  return scores;
}

std::vector<std::vector<Translation>> TestSet::translate(Transformer& model, const Group& group,
                                                         const SearchConfig& config,
                                                         const StopToken& stop) const {
  return beamSearch(model, pairsOf(group), config, stop);
}

}  // namespace fermata::trainer
