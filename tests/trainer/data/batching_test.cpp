#include "trainer/data/batching.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "support/scratch.hpp"
#include "trainer/data/epochs.hpp"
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

TEST(Batch, SentencesAreConsecutiveAndMicroBatchesKnowWhatCameBefore) {
  const std::vector<Token> two{5, 0};
  const std::vector<Token> three{6, 7, 0};
  const std::vector<SentencePair> pairs{{two, three}, {three, two}, {two, three}};
  const Batch batch = packBatch(pairs, 2, {});
  EXPECT_EQ(batch.size.samples, 3U);
  EXPECT_EQ(batch.size.labels, 8U);

  const MicroBatch& microBatch = batch.microBatches.at(1);
  const auto array = [&](MicroBatch::Offset offset, int size) {
    return std::vector(&microBatch.arrays[offset], &microBatch.arrays[offset] + size);
  };
  EXPECT_THAT(array(microBatch.source.tokens, 5), ElementsAre(6, 7, 0, 5, 0));
  EXPECT_THAT(array(microBatch.target.tokens, 5), ElementsAre(-1, 5, -1, 6, 7));
  EXPECT_THAT(array(microBatch.labels, 5), ElementsAre(5, 0, 6, 7, 0));
  EXPECT_THAT(array(microBatch.target.positions, 5), ElementsAre(0, 1, 0, 1, 2));
  EXPECT_THAT(array(microBatch.crossPairs.starts, 3), ElementsAre(0, 6, 12));
  EXPECT_EQ(microBatch.target.rowsBefore, 3U);
  EXPECT_EQ(microBatch.targetPairs.countBefore, 9U);
  EXPECT_EQ(packBatch(pairs, 10, {}).microBatches.size(), 3U);
}

TEST(Batch, MicroBatchesHaveNearlyEqualWorkAndEveryPairIsInOnePart) {
  std::mt19937 random(1);
  const std::vector<Token> longest(30, 1);
  for (int round = 0; round < 300; ++round) {
    std::vector<SentencePair> pairs(1 + random() % 40);
    int tokens = 0;
    for (SentencePair& pair : pairs) {
      pair = {std::span(longest).first(1 + random() % 30),
              std::span(longest).first(1 + random() % 30)};
      tokens += static_cast<int>(pair.source.size() + 2 * pair.target.size());
    }
    Batch batch = packBatch(pairs, static_cast<int>(1 + random() % 8), {});
    const int parts = static_cast<int>(1 + random() % 5);
    assignParts(batch, parts);
    const MicroBatch* next = batch.microBatches.data();
    std::size_t sentences = 0;
    for (int part = 0; part < parts; ++part) {
      const auto ofPart = microBatchesOf(batch.microBatches, part, 1);
      EXPECT_EQ(ofPart.size(), (batch.microBatches.size() + parts - 1 - part) / parts);
      for (const MicroBatch& microBatch : ofPart) {
        ASSERT_TRUE(&microBatch == next++ && microBatch.sentences > 0);
        EXPECT_NEAR(microBatch.source.rows + 2 * microBatch.target.rows,
                    1.0 * tokens / batch.microBatches.size(), 90);
        sentences += microBatch.sentences;
      }
    }
    ASSERT_EQ(sentences, pairs.size());
  }
}

TEST(Records, HoldAnyTokenAndLength) {
  const std::vector<Token> edges{0, 32767, 32768, 65535, 65536, Vocabulary::kMaxSize - 1};
  const std::vector<Token> lengthy(40'000, 40'000);
  Records records;
  appendRecord(records, {edges, lengthy});
  appendRecord(records, {lengthy, edges});
  std::vector<PackedPair> packed;
  viewRecords(records, packed);
  std::vector<Token> tokens;
  const std::vector<SentencePair> pairs = unpack(packed, tokens, {});
  ASSERT_EQ(pairs.size(), 2U);
  EXPECT_TRUE(std::ranges::equal(pairs[0].source, edges) &&
              std::ranges::equal(pairs[0].target, lengthy));
  EXPECT_TRUE(std::ranges::equal(pairs[1].source, lengthy) &&
              std::ranges::equal(pairs[1].target, edges));
}

/// Sentence i is token i + 2, and has 1 + i % 5 target words. Blocks hold up to 7.
class Batching : public testing::Test {
 protected:
  static constexpr int kPairs = 103;

  void prepare(int pairs, int blockSize) {
    std::vector<PieceEntry> pieces;
    for (int i = 0; i < pairs;) {
      PieceWriter piece(FileSystem::posix(), scratch.path(), pieces.size());
      for (int block = 0; block < 6; ++block) {
        Records records;
        const int size = std::min(blockSize - block % 3, pairs - i);
        for (const int end = i + size; i < end; ++i) {
          appendRecord(records, {std::vector<Token>{i + 2, 0}, std::vector<Token>(2 + i % 5)});
        }
        piece.add(records, size);
      }
      pieces.push_back(piece.finish());
    }
    corpus.emplace(FileSystem::posix(), scratch.path(), pieces, StopToken());
  }

  Batching() { prepare(kPairs, 7); }

  std::vector<int> orderOf(const BatchingConfig& config, std::uint64_t seed, std::uint64_t epoch,
                           std::uint64_t poolUnits = kPoolUnits, Cursor start = {}) {
    start.epoch = epoch;
    Prefetcher<Batch> batches(batchesOf(*corpus, config, seed, poolUnits), start, {});
    std::vector<int> order;
    taken.clear();
    while (const std::optional<Batch> batch = batches.next()) {
      for (const MicroBatch& microBatch : batch->microBatches) {
        for (int row = 0; row < microBatch.source.rows; row += 2) {
          order.push_back(microBatch.arrays[microBatch.source.tokens + row] - 2);
        }
      }
      taken.push_back({batch->size, batch->microBatches.size(), batches.cursor(), order.size()});
    }
    return order;
  }

  struct Taken {
    BatchSize size;
    std::size_t microBatches;
    Cursor after;
    std::size_t pairsSoFar;
  };

  test::Scratch scratch;
  std::optional<Corpus> corpus;
  std::vector<Taken> taken;
};

TEST_F(Batching, EachEpochHasEverySentenceOnceAndResumesAnywhereWhateverTheOptions) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int round = 0; round < 50; ++round) {
    const BatchingConfig config{
        1 + below(20), 1 + below(4),  static_cast<Shuffle>(below(3)), static_cast<SortBy>(below(3)),
        1 + below(4),  below(2) * 9UL};
    const std::uint64_t poolUnits = 20 + below(1000);
    std::vector<int> order = orderOf(config, round, round % 3, poolUnits);
    const Taken stop = taken[random() % taken.size()];
    EXPECT_EQ(orderOf(config, round, round % 3, poolUnits, stop.after),
              std::vector(order.begin() + stop.pairsSoFar, order.end()));
    const Cursor found = cursorAfter(batchesOf(*corpus, config, round, poolUnits), config,
                                     round % 3, stop.pairsSoFar, {});
    EXPECT_EQ(orderOf(config, round, round % 3, poolUnits, found).size(), kPairs - stop.pairsSoFar);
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

// This imitates ten concatenated corpora from different domains, of which a pool holds a tenth.
TEST_F(Batching, EachStretchOfAnEpochDrawsOnAllOfTheCorpusAndKeepsNoNeighbours) {
  constexpr int kMany = 40'000;
  prepare(kMany, 20);
  const std::vector<int> order =
      orderOf({50, 4, Shuffle::Data, SortBy::Nothing}, 1, 0, corpus->units() / 10);
  int neighbours = 0;
  for (int first = 0; first < kMany; first += 1000) {
    std::array<int, 10> domains{};
    for (int i = first; i < first + 1000; ++i) {
      ++domains[order[i] / (kMany / 10)];
      neighbours += i > 0 && std::abs(order[i] - order[i - 1]) == 1 ? 1 : 0;
    }
    EXPECT_THAT(domains, testing::Each(testing::AllOf(testing::Gt(25), testing::Lt(200))));
  }
  EXPECT_LT(neighbours, kMany / 1000);
}

TEST_F(Batching, ABatchEndsAtItsSentencesWordsOrBytes) {
  orderOf({10, 20}, 1, 0);
  EXPECT_EQ(taken.size(), 11U);
  orderOf({.shuffle = Shuffle::None, .words = 10}, 1, 0);
  EXPECT_EQ(taken.front().size.samples, 6U) << "the first that has more than ten source tokens";

  orderOf({.shuffle = Shuffle::None,
           .bytes = 40,
           .cost = {.perTargetToken = 1},
           .microBatchBytes = 30,
           .footprint = {{.perTargetToken = 2}}},
          1, 0);
  EXPECT_EQ(taken.front().size.samples, 20U);
  EXPECT_EQ(taken.front().microBatches, 3U);
  taken.pop_back();
  for (const Taken& batch : taken)
    EXPECT_THAT(batch.size.labels, testing::AllOf(testing::Gt(34), testing::Le(40)));
}

TEST_F(Batching, AWindowIsSortedByLength) {
  std::vector<int> order = orderOf({2, 5, Shuffle::None, SortBy::Target}, 1, 0);
  order.resize(12);
  EXPECT_THAT(order, ElementsAre(0, 5, 1, 6, 2, 7, 3, 8, 4, 9, 10, 15));
}

TEST_F(Batching, BothFillingAWindowAndAssemblingABatchCheckTheStopFlag) {
  StopSource stop;
  const BatchSource<Batch> source = batchesOf(*corpus, {}, 1);
  const std::optional<Window<Batch>> window = source(0, 0, stop.token());
  stop.requestStop();
  EXPECT_THROW(source(0, 0, stop.token()), Stopped);
  EXPECT_THROW(window->build(0, stop.token()), Stopped);
}

}  // namespace
}  // namespace fermata::trainer
