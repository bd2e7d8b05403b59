// These tests check that a host can have several runs in one process, and can resume from the files
// of earlier releases.
#include <gmock/gmock.h>

#include <future>
#include <latch>

#include "fermata/fermata.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

/// A whole run of eight updates, whose state lists its batches.
struct ListingRun final : Job<std::string> {
  explicit ListingRun(Path home) : folder(std::move(home)) {}

  BatchSize compute(const std::string& batch, const Step& step,
                    const StopToken& /*stop*/) override {
    if (step.update == 4) inTheMiddle();
    pending = batch;
    return {2, 5};
  }
  void apply(const Step& /*step*/) override { state += pending; }
  void save(Draft& draft, const SaveRequest& request) override {
    saves.push_back(request.progress.updates);
    draft.write("batches.txt", state);
  }

  int go() {
    CheckpointStore store(folder, stop.token());
    const std::optional<Generation> saved = store.latest();
    if (saved) state = saved->read("batches.txt");
    const auto name = [](std::uint64_t epoch, std::size_t batch) {
      return std::to_string(epoch) + "." + std::to_string(batch) + " ";
    };
    outcome = Scheduler({.endAfter = {{8}}}, store, stop)
                  .run(*this, indexedBatches(3, name), savedProgress(saved));
    return outcome.exitStatus();
  }

  static constexpr std::string_view kWhole = "0.0 0.1 0.2 1.0 1.1 1.2 2.0 2.1 ";

  Path folder;
  StopSource stop;
  std::function<void()> inTheMiddle = [] {};
  std::string state, pending;
  std::vector<std::uint64_t> saves;
  Outcome outcome;
};

class TwoRuns : public testing::Test {
 protected:
  /// `event` happens while both are in their fifth `compute`.
  std::pair<int, int> sideBySide(const std::function<void()>& event) {
    std::latch arrived(2);
    std::latch happened(1);
    first.inTheMiddle = second.inTheMiddle = [&] {
      arrived.count_down();
      happened.wait();
    };
    auto one = std::async(std::launch::async, &ListingRun::go, &first);
    auto other = std::async(std::launch::async, &ListingRun::go, &second);
    arrived.wait();
    event();
    happened.count_down();
    return {one.get(), other.get()};
  }

  void expectBothToResume() const {
    for (const Path& folder : {first.folder, second.folder}) {
      ListingRun again(folder);
      EXPECT_EQ(again.go(), 0);
      EXPECT_EQ(again.state, ListingRun::kWhole);
    }
  }

  test::Scratch scratch;
  std::optional<SignalHandlers> handlers{std::in_place};
  ListingRun first{scratch / "first"};
  ListingRun second{scratch / "second"};
};

TEST_F(TwoRuns, ARequestStopsOnlyItsOwn) {
  EXPECT_EQ(sideBySide([&] { first.stop.requestStop(); }), std::pair(143, 0));
  expectBothToResume();
}

TEST_F(TwoRuns, ASignalStopsBoth) {
  EXPECT_EQ(sideBySide([] { std::raise(SIGTERM); }), std::pair(143, 143));
  handlers.reset();
  expectBothToResume();
}

TEST_F(TwoRuns, ASignalToSaveReachesBoth) {
  EXPECT_EQ(sideBySide([] { std::raise(SIGUSR1); }), std::pair(0, 0));
  for (const ListingRun* run : {&first, &second})
    EXPECT_THAT(run->saves, testing::ElementsAre(5, 8));
}

TEST_F(TwoRuns, OneAfterTheOtherTheyShareSignalsAndNothingElse) {
  first.inTheMiddle = [&] { first.stop.requestStop(); };
  EXPECT_EQ(first.go(), 143);
  EXPECT_EQ(second.go(), 0);
  expectBothToResume();

  std::raise(SIGTERM);
  ListingRun late(scratch / "late");
  EXPECT_EQ(late.go(), 143);
  EXPECT_EQ(late.state, "");
}

// The sample's run was stopped in its fifth update.
TEST(Sample, TheCommittedStoreOfFormatVersion1Resumes) {
  const test::Scratch scratch;
  std::filesystem::copy(test::sourcePath("tests/samples/store-v1"), scratch.path(),
                        std::filesystem::copy_options::recursive);
  ListingRun run(scratch.path());
  EXPECT_EQ(savedProgress(CheckpointStore(run.folder, {}).latest()),
            (Progress{4, 20, 2, {1, 0, 1}}));
  EXPECT_EQ(run.go(), 0);
  EXPECT_EQ(run.state, ListingRun::kWhole);
  EXPECT_EQ(run.outcome.progress, (Progress{8, 40, 4, {2, 0, 2}, true}));
}

// The sample leaves out its one large file, which has two chunks of zeros, the second of one byte.
TEST(Sample, TheCommittedStoreOfFormatVersion2Opens) {
  const test::Scratch scratch;
  std::filesystem::copy(test::sourcePath("tests/samples/store-v2"), scratch.path(),
                        std::filesystem::copy_options::recursive);
  for (const char* name : {"00000001/zeros", "00000002/zeros"})
    scratch.write(name, std::string((2 << 20) + 1, '\0'));
  CheckpointStore store(scratch.path(), {});
  EXPECT_TRUE(store.goBackTo(1).value().keptForGood);
  const Generation saved = store.latest().value();
  EXPECT_EQ(std::tuple(saved.id, saved.restores, saved.keepLast), std::tuple(2, 1, 3));
  EXPECT_EQ(saved.files.at("shard1").rank, 1);
  EXPECT_EQ(saved.read("shard1") + saved.read("tokenizer/words.txt"), "one\nword\n");
}

}  // namespace
}  // namespace fermata
