#include "trainer/data/annotations.hpp"

#include <gmock/gmock.h>

#include <random>

#include "support/scratch.hpp"
#include "trainer/data/records.hpp"

namespace fermata::trainer {
namespace {

using testing::ElementsAre;

TEST(Annotations, LinksAreSortedByTargetAndCroppedWithTheirSentences) {
  EXPECT_THAT(parseAlignment("2-1 0-0 3-2", {{3, 2}, {3, 2}}),
              ElementsAre(WordLink{0, 0}, WordLink{2, 1}, WordLink{3, 2}, WordLink{3, 2}));
  EXPECT_THAT(parseAlignment("0-0 2-1 1-3 3-0", {{3, 4}, {2, 2}}),
              ElementsAre(WordLink{0, 0}, WordLink{2, 2}));
  EXPECT_THAT(parseAlignment("", {{1, 1}, {1, 1}}), ElementsAre(WordLink{1, 1}));
  EXPECT_THAT(parseWeights("0.5 -2 3e0", true, {{1, 3}, {1, 2}}), ElementsAre(0.5, -2, 1));
}

TEST(Annotations, EachFaultHasItsCause) {
  const PairLengths lengths{{3, 2}, {3, 2}};
  for (const char* text : {"1", "-", "1-", "-1", "1--1", "a-b", "1-1-1", "1p1", "4-0", "0-3"})
    EXPECT_THROW(parseAlignment(text, lengths), InputError) << text;
  for (const char* text : {"", "1 1", "nan", "1e99", "1,5"})
    EXPECT_THROW(parseWeights(text, false, lengths), InputError) << text;
  EXPECT_THAT(test::messageOf<InputError>([&] { parseWeights("1", true, lengths); }),
              testing::HasSubstr("has 1 weights, but --data-weighting-type word needs 2"));
}

TEST(Annotations, ComeBackFromTheirRecords) {
  std::mt19937 random(1);
  const auto number = [&] { return static_cast<std::int32_t>(random() % (1U << random() % 20)); };
  for (int round = 0; round < 200; ++round) {
    Annotations made{std::vector<WordLink>(random() % 4), std::vector<float>(random() % 3)};
    for (WordLink& link : made.links) link = {number(), number()};
    for (float& weight : made.weights) weight = std::normal_distribution<float>()(random);
    const std::vector<Token> sentence{number(), number()};
    Records records;
    for (int copy = 0; copy < 2; ++copy)
      appendRecord(records, {sentence, sentence, packAnnotations(made)});
    std::vector<PackedPair> pairs;
    viewRecords(records, pairs);
    std::vector<Token> tokens;
    const SentencePair last = unpack(pairs, tokens, {}).at(1);
    EXPECT_THAT(std::vector(last.target.begin(), last.target.end()),
                testing::ElementsAreArray(sentence));
    EXPECT_EQ(unpackAnnotations(last.annotations).links, made.links);
    EXPECT_EQ(unpackAnnotations(last.annotations).weights, made.weights);
  }
}

}  // namespace
}  // namespace fermata::trainer
