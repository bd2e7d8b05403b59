#include "trainer/parallel/rank_collectives.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <random>

#include "kernels/cpu/cpu_backend.hpp"
#include "support/model_rig.hpp"
#include "support/threaded_ranks.hpp"
#include "trainer/parallel/batch_split.hpp"
#include "trainer/parallel/device_all_reduce.hpp"
#include "trainer/parallel/part_accumulator.hpp"
#include "trainer/parallel/sum_tree.hpp"

namespace fermata::trainer {
namespace {

/// Returns values whose magnitudes differ so much that the order of a sum changes its bits.
std::vector<float> raggedValues(int owner, std::size_t size) {
  std::minstd_rand random(owner + 1);
  std::vector<float> values(size);
  for (float& value : values)
    value =
        std::ldexp(static_cast<float>(random() % 2001) - 1000, -static_cast<int>(random() % 24)) /
        3;
  return values;
}

std::vector<float> added(std::vector<float> sum, const std::vector<float>& addend) {
  std::ranges::transform(sum, addend, sum.begin(), std::plus<>());
  return sum;
}

std::vector<float> sumInOrder(int owners, std::size_t size) {
  return sumAsTree(
      owners, [&](int owner) { return raggedValues(owner, size); }, added);
}

std::string bracketed(const std::string& left, const std::string& right) {
  return "(" + left + " " + right + ")";
}

/// Writes out the sum of `count` addends, as a device computes it on its stack.
std::string treeOnStack(int first, int count) {
  std::vector<std::string> stack(std::bit_width(static_cast<unsigned>(count)));
  for (int number = 0; number < count; ++number) {
    const auto [depth, sums] = TreePosition::of(number, count);
    stack.at(depth) = std::to_string(first + number);
    for (int top = depth; top > depth - sums; --top)
      stack.at(top - 1) = bracketed(stack[top - 1], stack[top]);
  }
  return stack[0];
}

// These shapes decide the bits of saved runs, so they must never change.
TEST(SumTree, GivesTheOddAddendToTheLeftHalf) {
  EXPECT_EQ(treeOnStack(0, 4), "((0 1) (2 3))");
  EXPECT_EQ(treeOnStack(0, 5), "(((0 1) 2) (3 4))");
  EXPECT_EQ(treeOnStack(0, 6), "(((0 1) 2) ((3 4) 5))");
}

TEST(SumTree, IsTheSameOnEveryLayoutThatClaimsToKeepTheOrder) {
  std::mt19937 random(1);
  int keeping = 0;
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> devices(1 + random() % 8, static_cast<int>(1 + random() % 4));
    if (random() % 3 == 0) devices.back() = static_cast<int>(1 + random() % 4);
    int parts = static_cast<int>((1 + random() % 7) << random() % 6);
    if (random() % 4 == 0) parts = 0;
    const BatchSplit split = chooseSplit(devices, std::nullopt, parts, discardLog);
    ASSERT_EQ(split.partsOfEach() * split.replicas(), split.parts);
    keeping += split.parts == parts ? 1 : 0;
    ASSERT_TRUE(split.parts == parts || parts % split.replicas() != 0 ||
                !std::has_single_bit(static_cast<unsigned>(split.replicas())));

    const auto ofReplica = [&](int replica) {
      return treeOnStack(replica * split.partsOfEach(), split.partsOfEach());
    };
    const auto ofRank = [&](int rank) {
      return sumAsTree(devices[rank], ofReplica, bracketed, split.firstReplicaOf(rank));
    };
    const std::string whole = treeOnStack(0, split.parts);
    ASSERT_EQ(sumAsTree(split.replicas(), ofReplica, bracketed), whole);
    if (split.ranksOwnSubtrees()) {
      ASSERT_EQ(sumAsTree(static_cast<int>(devices.size()), ofRank, bracketed), whole);
    }
  }
  EXPECT_GT(keeping, 500);
}

bool haveSameBits(std::span<const float> left, std::span<const float> right) {
  return std::ranges::equal(std::as_bytes(left), std::as_bytes(right));
}

TEST(PartAccumulator, AddsWhatEachPartWouldGiveAloneAndNamesEachBucketOnceItIsFinal) {
  const ModelConfig untied{11, 11, 8, 12, 2, 2, 2};
  ModelConfig tiedOutput = test::preNorm(untied);
  tiedOutput.tieOutput = true;
  ModelConfig student = test::student(untied);
  student.tieAll = true;
  for (const auto& [config, parts, microBatches] :
       {std::tuple{untied, 4, 8}, {tiedOutput, 7, 9}, {student, 6, 6}, {untied, 8, 3}}) {
    test::ModelRig rig(config, 12);
    rig.compute();  // This uploads the weights.
    Batch batch = packBatch(rig.pairs, microBatches, {});
    assignParts(batch, parts);
    const std::span gradients(rig.parameters().gradients(), rig.parameters().gradientsSize());
    std::vector<double> losses;
    const auto alone = [&](int part) {
      losses.push_back(rig.plain.compute(microBatchesOf(batch.microBatches, part, 1), {1, 1}).loss);
      return std::vector(gradients.begin(), gradients.end());
    };
    std::vector<float> expected = sumAsTree(parts, alone, added);

    // Whatever touches a bucket after it was named turns up beside this mark.
    constexpr float kSentMark = 0.25F;
    std::vector<float> sent(gradients.size());
    std::size_t buckets = 0;
    PartAccumulator accumulator(rig.model, 0, parts);
    accumulator.queue(batch.microBatches, {1, 1}, [&](std::size_t bucket) {
      ASSERT_EQ(bucket, buckets++);
      const GradientRange range = rig.model.buckets()[bucket];
      for (std::size_t i = range.begin; i < range.end; ++i)
        sent[i] = std::exchange(gradients[i], kSentMark);
    });
    EXPECT_GT(buckets, 2U);
    EXPECT_TRUE(haveSameBits(sent, expected));
    EXPECT_THAT(std::vector(gradients.begin(), gradients.end()), testing::Each(kSentMark));
    EXPECT_EQ(accumulator.await().loss,
              sumAsTree(
                  parts, [&](int part) { return losses[part]; }, std::plus<>()));
  }
}

TEST(AllReduce, EveryRankGetsTheSumInTheOrderOfTheTreeAndTheLeadersArray) {
  const std::vector<std::pair<std::vector<int>, std::size_t>> cases{
      {{1, 1}, 1}, {{1, 1, 1}, 2}, {{1, 1, 1, 1, 1}, 1003}, {{2, 1, 2}, 400'001}};
  for (const auto& one : cases) {
    const BatchSplit split{one.first};
    const std::size_t size = one.second;
    const std::vector<float> expected = sumInOrder(split.replicas(), size);
    const auto numberOf = [](int replica) { return 1 / (replica + 0.3); };

    const auto check = [&](RankGroup& ranks) {
      const auto backend = kernels::cpu::makeBackend(1, {});
      const int rank = ranks.rankInfo().rank;
      const int first = split.firstReplicaOf(rank);
      std::vector<float> mine = raggedValues(first, size);
      std::vector<float> second = raggedValues(first + 1, size);
      allReduce(ranks, {{{backend.get(), mine.data()}, {backend.get(), second.data()}}}, size,
                split.devices);
      EXPECT_TRUE(mine == expected && second == expected);
      std::vector numbers{numberOf(first), numberOf(first + 1)};
      numbers.resize(split.devices[rank]);
      EXPECT_EQ(allReduce(ranks, numbers), sumAsTree(split.replicas(), numberOf, std::plus<>()));

      mine = raggedValues(rank, size);
      broadcast(ranks, *backend, mine.data(), size);
      EXPECT_TRUE(mine == raggedValues(0, size));
      ranks.agree({});
      return 0;
    };
    EXPECT_THAT(test::ThreadedRanks(static_cast<int>(split.devices.size())).each(check),
                testing::Each(0));
  }
}

TEST(AllReduce, RanksAddSubnormalNumbersAndZerosAsTheirDeviceWould) {
  constexpr float kSmallestNormal = std::numeric_limits<float>::min();
  std::array<std::vector<float>, 2> addends{{{1.5F * kSmallestNormal, kSmallestNormal / 4, -0.0F},
                                             {-kSmallestNormal, kSmallestNormal, 0.0F}}};
  std::vector<float> expected = addends[0];
  kernels::cpu::makeBackend(1, {})->launch(
      kernels::sumInto({expected.data(), 1, 3}, {addends[1].data(), 1, 3}));
  const auto check = [&](RankGroup& ranks) {
    const auto backend = kernels::cpu::makeBackend(1, {});
    std::vector<float>& mine = addends[ranks.rankInfo().rank];
    allReduce(ranks, {{{backend.get(), mine.data()}}}, mine.size(), {{1, 1}});
    return haveSameBits(mine, expected) ? 0 : throw std::runtime_error("the bits differ");
  };
  test::ThreadedRanks ranks(2);
  ranks.each(check);
  EXPECT_EQ(ranks[0].error + ranks[1].error, "");
}

TEST(AllReduce, EveryDeviceGetsTheSumInTheOrderOfTheTreeHoweverItIsCut) {
  const auto backend = kernels::cpu::makeBackend(1, {});
  for (const auto& [devices, rows, most] :
       {std::tuple{2, 1, 1000}, {3, 7, 1000}, {4, 33, 600}, {3, 10, 1}, {6, 9, 500}}) {
    std::deque<Parameters> owned;
    std::vector<const Parameters*> copies;
    for (int device = 0; device < devices; ++device) {
      Parameters& copy = owned.emplace_back(*backend, kernels::Type::Float32);
      copy.declare("w", rows, 64, Initial::Zeros);
      copy.allocate(true);
      std::ranges::copy(raggedValues(device, copy.size()), copy.gradients());
      copies.push_back(&copy);
    }
    const auto copier = kernels::makeHostCopier(std::vector(devices, backend.get()));
    DeviceAllReduce(copies, *copier, most).run();
    for (const Parameters& copy : owned)
      EXPECT_EQ(std::vector(copy.gradients(), copy.gradients() + copy.size()),
                sumInOrder(devices, copy.size()));
  }
}

}  // namespace
}  // namespace fermata::trainer
