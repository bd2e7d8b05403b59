#include "trainer/search/beam_search.hpp"

#include <gmock/gmock.h>

#include <map>
#include <numeric>

#include "support/model_rig.hpp"

namespace fermata::trainer {
namespace {

constexpr Token kEndToken = 0;
constexpr Token kUnknownToken = 1;

/// The parameter says whether the decoder has SSRUs.
class BeamSearch : public testing::TestWithParam<bool> {
 protected:
  BeamSearch() {
    model.parameters().initialise(3);
    other.parameters().initialise(4);
  }

  std::vector<std::vector<Translation>> search(const std::vector<std::vector<Token>>& sources,
                                               const SearchConfig& config) {
    std::vector<SentencePair> pairs;
    pairs.reserve(sources.size());
    for (const std::vector<Token>& source : sources) pairs.push_back({source, source});
    SpecialTokens special{kEndToken};
    if (!config.allowUnknown) special.banned = {kUnknownToken};
    std::vector<std::uint64_t> lines(pairs.size());
    std::iota(lines.begin(), lines.end(), 0);
    return beamSearch(Ensemble(members), pairs, config, special, {}, lines);
  }

  static double scoreOf(Transformer& by, std::span<const Token> source,
                        std::span<const Token> target) {
    const std::vector<float> words =
        by.score(packBatch({{{source, target}}}, 1, {}).microBatches[0]);
    return std::accumulate(words.begin(), words.end(), 0.0);
  }

  test::WatchedBackend backend{2, {}};
  /// The model is pre-norm, for which Marian's decoder can't serve as a reference.
  const ModelConfig sizes = test::preNorm({5, 5, 16, 24, 2, 2, 2});
  Transformer model{backend, GetParam() ? test::student(sizes) : sizes, std::nullopt};
  Transformer other{backend, {5, 5, 8, 8, 1, 1, 1}, std::nullopt};
  std::vector<Ensemble::Member> members{{&model}};
};
INSTANTIATE_TEST_SUITE_P(, BeamSearch, testing::Bool(), testing::PrintToStringParamName());

TEST_P(BeamSearch, AnEnsembleAddsItsMembersWeightedLogProbabilities) {
  members = {{&model, 0.25F}, {&other, 1.5F}};
  const std::vector<Token> source{2, 3, 4, 0};
  const auto beams = search({source}, {.beamSize = 4});
  for (Translation found : beams[0]) {
    if (found.wordScores.size() > found.words.size()) found.words.push_back(kEndToken);
    EXPECT_NEAR(
        found.logProbability,
        0.25 * scoreOf(model, source, found.words) + 1.5 * scoreOf(other, source, found.words),
        1e-4);
  }
}

TEST_P(BeamSearch, SamplesFollowTheDistributionAtTheirTemperature) {
  const std::vector<Token> source{2, 0};
  for (const Sampling sampling : {Sampling{0, 1, 1}, Sampling{0, 3, 2}, Sampling{2, 2, 3}}) {
    std::vector<std::pair<double, Token>> chances;
    for (const Token word : {0, 2, 3, 4})
      chances.emplace_back(
          std::exp(scoreOf(model, source, std::vector{word}) / sampling.temperature), word);
    std::ranges::sort(chances, std::greater());
    if (sampling.topK > 0) chances.resize(sampling.topK);
    double total = 0;
    for (const auto& [chance, word] : chances) total += chance;

    std::map<Token, double> shares;
    for (const auto& beam :
         search(std::vector(100, source),
                {.beamSize = 50, .maxLengthFactor = 0.5, .sampling = sampling})) {
      for (const Translation& sample : beam)
        shares[sample.words.empty() ? kEndToken : sample.words[0]] += 1.0 / 5000;
    }
    EXPECT_LE(shares.size(), chances.size());
    for (const auto& [chance, word] : chances)
      EXPECT_NEAR(shares[word], chance / total, 0.025) << word;
  }
}

TEST_P(BeamSearch, CachedStepsGiveTheProbabilitiesThatScoringGives) {
  const std::vector<std::vector<Token>> sources{{2, 3, 4, 2, 3, 0}, {4, 0}, {3, 3, 2, 0}};
  const auto beams = search(sources, {.beamSize = 5, .normalize = 0.7, .wordPenalty = -0.5});
  for (std::size_t i = 0; i < sources.size(); ++i) {
    ASSERT_EQ(beams[i].size(), 5U);
    for (const Translation& translation : beams[i]) {
      std::vector<Token> target = translation.words;
      ASSERT_LE(target.size(), 3 * sources[i].size());
      EXPECT_THAT(target, testing::Not(testing::Contains(kUnknownToken)));
      if (target.size() < 3 * sources[i].size()) target.push_back(kEndToken);
      const double total = scoreOf(model, sources[i], target);
      EXPECT_NEAR(translation.logProbability, total, 1e-4);
      EXPECT_NEAR(translation.score, (total + 0.5 * target.size()) / std::pow(target.size(), 0.7),
                  1e-4);
      EXPECT_LE(translation.score, beams[i].front().score);
    }
  }
}

TEST_P(BeamSearch, ABeamWiderThanAllSentencesHoldsThemAll) {
  const auto beams =
      search({{2, 3, 0}, {0}}, {.beamSize = 200, .maxLengthFactor = 1, .allowUnknown = true});
  EXPECT_EQ(beams[0].size(), 1U + 4 + 16 + 64);
  double total = 0;
  for (const Translation& translation : beams[0]) total += std::exp(translation.logProbability);
  EXPECT_NEAR(total, 1, 1e-5);
  ASSERT_EQ(beams[1].size(), 1U);
  EXPECT_THAT(beams[1][0].words, testing::IsEmpty());
}

}  // namespace
}  // namespace fermata::trainer
