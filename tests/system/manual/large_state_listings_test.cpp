// Runs the listings in docs/guides/large-states.md, which must match them.
#include <gmock/gmock.h>

#include <thread>

#include "fermata/fermata.hpp"
#include "support/scratch.hpp"
#include "support/socket_peers.hpp"

namespace {

TEST(Manual, TheListingOnStagingResumesAndTheOneOnFoldersIsSaved) {
  const fermata::test::Scratch scratch;
  const std::string folder = scratch / "store";
  const auto saveTokenizer = [](const fermata::Path& path) {
    fermata::test::overwrite(path / "words.txt", "word");
  };
  for (const float updates : {1.0F, 2.0F}) {
    std::vector<float> weights(1000);

    const auto bytes = std::as_writable_bytes(std::span(weights));
    const auto save = [&](fermata::Draft& draft) { draft.stage("weights", bytes); };
    const auto load = [&](const fermata::Generation& saved) { saved.readInto("weights", bytes); };
    fermata::Run run(folder, save, load, {.saveEvery = 1000, .stateBytes = bytes.size()});

    EXPECT_EQ(++weights[0], updates);
    EXPECT_TRUE(run.afterUpdate());
    EXPECT_EQ(run.finish(), 0);
  }
  const auto saved = fermata::CheckpointStore(folder, {}).save([&](fermata::Draft& draft) {
    draft.writeFolder("tokenizer", [&](const fermata::Path& path) { saveTokenizer(path); });
  });
  EXPECT_EQ(saved.read("tokenizer/words.txt"), "word");
}

TEST(Manual, TheListingOnShardsSavesEachRanksFile) {
  const fermata::test::Scratch scratch;
  const std::string folder = scratch / "store";
  const fermata::SignalHandlers handlers;
  const int ranks = 2;
  auto all = fermata::test::SocketPeers::connect(ranks);
  const auto train = [&](int rank) {
    fermata::Peers& peers = all[rank];
    std::array<std::byte, 3> bytes{};
    fermata::RunOptions options{.signals = std::nullopt};
    const std::span shard(bytes);

    const std::string name = "shard-" + std::to_string(rank);
    const auto save = [&](fermata::Draft& draft) { draft.stage(name, shard); };
    const auto load = [&](const fermata::Generation& saved) { saved.readInto(name, shard); };
    options.ranks = {.peers = &peers, .rank = rank, .count = ranks, .onThisMachine = ranks};
    fermata::Run run(folder, save, load, options);

    EXPECT_EQ(run.finish(), 0);
  };
  const std::jthread other(train, 1);
  train(0);
  EXPECT_THAT(fermata::test::namesIn(folder + "/00000001"),
              testing::ElementsAre("manifest.yml", "scheduler.yml", "shard-0", "shard-1"));
}

}  // namespace
