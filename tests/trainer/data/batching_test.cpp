#include "trainer/data/batching.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "support/scratch.hpp"
#include "trainer/data/permutation.hpp"

namespace fermata::trainer {
namespace {

using testing::ElementsAre;

std::vector<int> upTo(std::size_t size) {
  std::vector<int> numbers(size);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST(Permutation, HitsEveryIndexOnceAtAnySize) {
  for (const std::size_t size : {1, 2, 3, 63, 64, 65, 1000, 4097}) {
    std::vector<int> order;
    for (const int i : upTo(size))
      order.push_back(static_cast<int>(permuted({.seed = size}, size, i)));
    std::sort(order.begin(), order.end());
    EXPECT_EQ(order, upTo(size));
  }
}

TEST(Permutation, MakesEveryOrderAboutEquallyLikely) {
  std::map<std::vector<std::uint64_t>, int> counts;
  for (std::uint32_t epoch = 0; epoch < 24000; ++epoch) {
    const kernels::RandomStream stream{.seed = 1, .time = epoch};
    ++counts[{permuted(stream, 4, 0), permuted(stream, 4, 1), permuted(stream, 4, 2)}];
  }
  ASSERT_EQ(counts.size(), 24U);
  for (const auto& entry : counts) EXPECT_NEAR(entry.second, 1000, 130);
}

TEST(Batch, SentencesLieEndToEndAndSlicesKnowWhatCameBefore) {
  const std::vector<Token> two{5, 0};
  const std::vector<Token> three{6, 7, 0};
  const std::vector<SentencePair> pairs{{two, three}, {three, two}, {two, three}};
  const Batch batch = packBatch(pairs, 2, {});
  EXPECT_EQ(batch.size.samples, 3U);
  EXPECT_EQ(batch.size.labels, 8U);

  const Slice& slice = batch.slices.at(1);
  const auto array = [&](Slice::Offset offset, int size) {
    return std::vector(&slice.words[offset], &slice.words[offset] + size);
  };
  EXPECT_THAT(array(slice.source.tokens, 5), ElementsAre(6, 7, 0, 5, 0));
  EXPECT_THAT(array(slice.target.tokens, 5), ElementsAre(-1, 5, -1, 6, 7));
  EXPECT_THAT(array(slice.labels, 5), ElementsAre(5, 0, 6, 7, 0));
  EXPECT_THAT(array(slice.target.positions, 5), ElementsAre(0, 1, 0, 1, 2));
  EXPECT_THAT(array(slice.crossPairs.starts, 3), ElementsAre(0, 6, 12));
  EXPECT_EQ(slice.target.rowsBefore, 3U);
  EXPECT_EQ(slice.targetPairs.countBefore, 9U);
  EXPECT_EQ(packBatch(pairs, 10, {}).slices.size(), 3U);
}

/// Sentence i starts with token i + 2, and has 1 + i % 5 target words.
class Batching : public testing::Test {
 protected:
  static constexpr int kPairs = 103;

  Batching() {
    std::string words;
    std::string target;
    for (const int i : upTo(kPairs)) {
      words += std::to_string(i) + "\n";
      for (int left = i % 5; left > 0; --left) target += "0 ";
      target += "0\n";
    }
    const auto vocabulary =
        Vocabulary::load(scratch.write("vocab", "</s>\n<unk>\n" + words), 0, {});
    corpus.emplace(CorpusConfig{{scratch.write("src", words), scratch.write("trg", target)}},
                   *vocabulary, *vocabulary, StopToken(), discardLog);
  }

  std::vector<int> orderOf(const BatchingConfig& config, std::uint64_t seed, std::uint64_t epoch) {
    Prefetcher<Batch> batches(batchesOf(*corpus, config, seed), {epoch}, {});
    std::vector<int> order;
    while (const std::optional<Batch> batch = batches.next()) {
      EXPECT_LE(batch->size.samples, static_cast<std::uint64_t>(config.miniBatch));
      for (const Slice& slice : batch->slices) {
        for (int row = 0; row < slice.source.rows; row += 2) {
          order.push_back(slice.words[slice.source.tokens + row] - 2);
        }
      }
    }
    return order;
  }

  test::Scratch scratch;
  std::optional<Corpus> corpus;
};

TEST_F(Batching, EachEpochHasEverySentenceOnceWhateverTheOptions) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int round = 0; round < 50; ++round) {
    const BatchingConfig config{1 + below(40), 1 + below(6), static_cast<Shuffle>(below(3)),
                                static_cast<SortBy>(below(3)), 1 + below(4)};
    std::vector<int> order = orderOf(config, round, round % 3);
    EXPECT_EQ(order, orderOf(config, round, round % 3));
    std::sort(order.begin(), order.end());
    EXPECT_EQ(order, upTo(kPairs));
  }
}

TEST_F(Batching, TheOrderChangesWithSeedAndEpochUnlessShufflingIsOff) {
  for (const Shuffle shuffle : {Shuffle::Data, Shuffle::Batches}) {
    EXPECT_NE(orderOf({4, 5, shuffle}, 1, 0), orderOf({4, 5, shuffle}, 2, 0));
    EXPECT_NE(orderOf({4, 5, shuffle}, 1, 0), orderOf({4, 5, shuffle}, 1, 1));
  }
  EXPECT_EQ(orderOf({4, 5, Shuffle::None, SortBy::Nothing}, 1, 1), upTo(kPairs));
  const std::vector<int> order = orderOf({4, 5, Shuffle::Batches}, 1, 0);
  EXPECT_EQ(*std::max_element(order.begin(), order.begin() + 20), 19) << "windows keep their place";
}

TEST_F(Batching, AWindowIsSortedByLength) {
  std::vector<int> order = orderOf({2, 5, Shuffle::None, SortBy::Target}, 1, 0);
  order.resize(12);
  EXPECT_THAT(order, ElementsAre(0, 5, 1, 6, 2, 7, 3, 8, 4, 9, 10, 15));
}

TEST_F(Batching, BothFillingAWindowAndAssemblingABatchHeedAStop) {
  StopSource stop;
  const BatchSource<Batch> source = batchesOf(*corpus, {}, 1);
  const std::optional<Window<Batch>> window = source(0, 0, stop.token());
  stop.requestStop();
  EXPECT_THROW(source(0, 0, stop.token()), Stopped);
  EXPECT_THROW(window->build(0, stop.token()), Stopped);
}

}  // namespace
}  // namespace fermata::trainer
