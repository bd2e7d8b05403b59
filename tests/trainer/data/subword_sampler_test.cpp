#include "trainer/data/subword_sampler.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "support/scratch.hpp"

namespace fermata::trainer {
namespace {

class SubwordSampling : public testing::Test {
 protected:
  using Tokens = std::vector<Token>;

  /// Adds every way to spell `rest` to `all`, with its probability to the power `alpha`.
  void enumerate(std::string_view rest, Tokens start, double weight,
                 std::map<Tokens, double>& all) const {
    if (rest.empty()) all[start] = weight;
    start.emplace_back();
    for (Token& token = start.back(); token < vocabulary->size(); ++token) {
      const std::string_view piece = vocabulary->spelling(token);
      if (scores[token] < 0 && rest.starts_with(piece))
        enumerate(rest.substr(piece.size()), start, weight * std::exp(kAlpha * scores[token]), all);
    }
  }

  Tokens sample(std::string_view text, std::uint64_t seed) {
    Tokens best;
    Tokens sampled;
    vocabulary->encode(text, best);
    sampler.sample(best, {seed}, lattice, sampled);
    return sampled;
  }

  static constexpr double kAlpha = 0.1;
  std::unique_ptr<Vocabulary> vocabulary =
      Vocabulary::load(test::sourcePath("tests/samples/numbers.spm"), 0, {});
  std::vector<float> scores = vocabulary->unigramScores();
  SubwordSampler sampler{*vocabulary, scores, kAlpha};
  SubwordSampler::Lattice lattice;
};

TEST_F(SubwordSampling, EachSegmentationComesAsOftenAsItsWeightSays) {
  std::map<Tokens, double> weights;
  enumerate("▁seven▁hundred▁one", {}, 1, weights);
  ASSERT_GT(weights.size(), 3U);
  double total = 0;
  for (const auto& [tokens, weight] : weights) total += weight;
  constexpr int kDraws = 20'000;
  std::map<Tokens, double> shares;
  for (int seed = 0; seed < kDraws; ++seed)
    shares[sample("seven hundred one", seed)] += 1.0 / kDraws;
  for (const auto& [tokens, weight] : weights) EXPECT_NEAR(shares[tokens], weight / total, 0.012);
  EXPECT_EQ(shares.size(), weights.size()) << "no other was drawn";
}

TEST_F(SubwordSampling, AnUnknownPieceStaysAndTheTextIsTheSame) {
  Tokens best;
  vocabulary->encode("hundred ☃ seven", best);
  for (int seed = 0; seed < 50; ++seed)
    EXPECT_EQ(vocabulary->decode(sample("hundred ☃ seven", seed)), vocabulary->decode(best));
}

}  // namespace
}  // namespace fermata::trainer
