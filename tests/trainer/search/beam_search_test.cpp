#include "trainer/search/beam_search.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "support/model_rig.hpp"

namespace fermata::trainer {
namespace {

class BeamSearch : public testing::Test {
 protected:
  BeamSearch() { model.parameters().initialise(3); }

  std::vector<std::vector<Translation>> search(const std::vector<std::vector<Token>>& sources,
                                               const SearchConfig& config) {
    std::vector<SentencePair> pairs;
    pairs.reserve(sources.size());
    for (const std::vector<Token>& source : sources) pairs.push_back({source, source});
    return beamSearch(model, pairs, config, {});
  }

  test::WatchedBackend backend{2, {}};
  /// The model is pre-norm, for which Marian's decoder can't serve as a reference.
  Transformer model{backend, test::preNorm({5, 5, 16, 24, 2, 2, 2}), std::nullopt};
};

TEST_F(BeamSearch, CachedStepsGiveTheProbabilitiesThatScoringGives) {
  const std::vector<std::vector<Token>> sources{{2, 3, 4, 2, 3, 0}, {4, 0}, {3, 3, 2, 0}};
  const auto beams = search(sources, {.beamSize = 5, .normalize = 0.7, .wordPenalty = -0.5});
  for (std::size_t i = 0; i < sources.size(); ++i) {
    ASSERT_EQ(beams[i].size(), 5U);
    for (const Translation& translation : beams[i]) {
      std::vector<Token> target = translation.words;
      ASSERT_LE(target.size(), 3 * sources[i].size());
      EXPECT_THAT(target, testing::Not(testing::Contains(Vocabulary::kUnknown)));
      if (target.size() < 3 * sources[i].size()) target.push_back(Vocabulary::kEnd);
      const std::vector<float> words =
          model.score(packBatch({{{sources[i], target}}}, 1, {}).microBatches[0]);
      const double total = std::accumulate(words.begin(), words.end(), 0.0);
      EXPECT_NEAR(translation.logProbability, total, 1e-4);
      EXPECT_NEAR(translation.score, (total + 0.5 * target.size()) / std::pow(target.size(), 0.7),
                  1e-4);
      EXPECT_LE(translation.score, beams[i].front().score);
    }
  }
}

TEST_F(BeamSearch, ABeamWiderThanAllSentencesHoldsThemAll) {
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
