// These tests check files that are staged, copied by a snapshot, and written and read in lanes.
#include <gmock/gmock.h>

#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "base/digest.hpp"
#include "checkpoint/chunks.hpp"
#include "fermata/checkpoint.hpp"
#include "support/forwarding_file_system.hpp"
#include "support/hooked_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using detail::kChunkBytes;

std::string noise(std::size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::string block(4093, '\0');  // This length is prime, so no two chunks are alike.
  for (char& byte : block) byte = static_cast<char>(random());
  std::string bytes;
  while (bytes.size() < size) bytes += block;
  bytes.resize(size);
  return bytes;
}

std::span<std::byte> writable(std::string& text) { return std::as_writable_bytes(std::span(text)); }

/// A device whose memory is the host's. It counts its buffers and the bytes that it hands over.
struct CountingDevice final : DeviceMemory {
  void synchronize() override {}
  std::shared_ptr<std::byte> allocateBuffer(std::size_t size) override {
    ++buffers;
    const auto owner = std::make_shared<std::vector<std::byte>>(size);
    return {owner, owner->data()};
  }
  void download(const void* from, std::span<std::byte> to) override {
    downloaded += to.size();
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.begin());
  }
  void upload(Bytes from, void* to) override {
    std::ranges::copy(from, static_cast<std::byte*>(to));
  }

  std::atomic<int> buffers = 0;
  std::atomic<std::size_t> downloaded = 0;
};

class Lanes : public testing::Test {
 protected:
  test::Scratch scratch;
  Path home = scratch / "store";
  CountingDevice device;
};

/// Each computed part holds the number of bytes that the part after it has shown to its inspector.
FileContent randomContent(const std::string& source, std::mt19937& random, DeviceMemory& device,
                          std::string& expected) {
  FileContent content;
  expected.clear();
  for (auto parts = random() % 6; parts > 0; --parts) {
    const std::array<std::size_t, 5> sizes{0, random() % 100, kChunkBytes, kChunkBytes - 20,
                                           random() % (2 * kChunkBytes)};
    const std::string_view part =
        std::string_view(source).substr(random() % 99, sizes.at(random() % sizes.size()));
    const auto seen = std::make_shared<std::atomic<std::size_t>>(0);
    const auto header = [](std::size_t size) { return std::to_string(size + 1'000'000'000); };
    if (random() % 2 == 0) {
      content.appendComputed(10, [=] { return header(*seen); });
      expected += header(part.size());
    }
    content.append(bytesOf(part), random() % 2 == 0 ? &device : nullptr,
                   [=](std::uint64_t /*offset*/, Bytes piece) { *seen += piece.size(); });
    expected += part;
  }
  return content;
}

TEST_F(Lanes, AnyPartsGiveTheSameFilesAndChecksumsWithAnyNumberOfLanes) {
  const std::string source = noise(3 * kChunkBytes, 1);
  for (unsigned seed = 1; seed <= 4; ++seed) {
    std::map<std::string, std::string> expected;
    std::set<std::string> manifests;
    test::ForwardingFileSystem appendsOnly;
    for (const int lanes : {0, 1, 2, 9}) {
      std::filesystem::remove_all(home);
      CheckpointStore store(
          home, {},
          {.fileSystem = lanes == 0 ? &appendsOnly : &FileSystem::posix(), .lanes = lanes});
      std::mt19937 random(seed);
      Draft draft = store.begin();
      for (const char* name : {"a", "b", "c"}) {
        draft.stage(name, randomContent(source, random, device, expected[name]));
      }
      ASSERT_TRUE(lanes != 2 || draft.snapshot());
      draft.commit();
      const Generation saved = store.latest().value();
      for (const auto& [name, bytes] : expected)
        ASSERT_TRUE(saved.read(name) == bytes) << "seed " << seed << ", lanes " << lanes;
      manifests.insert(test::slurp(saved.directory / "manifest.yml"));
    }
    EXPECT_EQ(manifests.size(), 1U);
  }
}

TEST_F(Lanes, TheChecksumIsThatOfTheChunksAndOtherCallsKeepTheirs) {
  const std::string bytes = noise(kChunkBytes + 5, 1);
  const Generation saved = CheckpointStore(home, {}).save([&](Draft& draft) {
    draft.stage("large", bytesOf(bytes));
    draft.stage("small", bytes.substr(0, kChunkBytes));
    draft.write("written", bytes);
  });
  const std::array hashes{std::stoull(digestOf(bytes.substr(0, kChunkBytes)), nullptr, 16),
                          std::stoull(digestOf(bytes.substr(kChunkBytes)), nullptr, 16)};
  EXPECT_EQ(saved.files.at("large").checksum, "2M:" + digestOf(std::as_bytes(std::span(hashes))));
  EXPECT_EQ(saved.files.at("small").checksum, digestOf(bytes.substr(0, kChunkBytes)));
  EXPECT_EQ(saved.files.at("written").checksum, digestOf(bytes));
}

// Direct I/O serves the first folder if it is on a disk, and mappings serve the second.
TEST_F(Lanes, ALargeFileIsFetchedOnceWithinTheBudgetOfBuffersAndReadsBack) {
  const std::string bytes = noise(12 * kChunkBytes + 777, 2);
  const Path inMemory = "/dev/shm" / scratch.path().filename();
  for (const Path& folder : {home, inMemory}) {
    CountingDevice counted;
    CheckpointStore store(folder, {}, {.lanes = 3});
    store.save([&](Draft& draft) {
      draft.stage(
          "a",
          FileContent().appendComputed(3, [] { return "npz"; }).append(bytesOf(bytes), &counted));
    });
    EXPECT_EQ(counted.downloaded, bytes.size());
    EXPECT_LE(counted.buffers, 6);
    std::string head(5, '\0');
    std::string rest(bytes.size() - 2, '\0');
    store.resume([&](const Generation& saved) {
      saved.readRanges("a", {{5, writable(rest), &counted}, {0, writable(head)}});
      EXPECT_THROW(saved.readRanges("a", {{6, writable(rest)}}), InputError);
    });
    EXPECT_TRUE(head + rest == "npz" + bytes);
  }
  std::filesystem::remove_all(inMemory);
}

TEST_F(Lanes, AHostsOwnFileSystemIsCalledByOneThread) {
  std::mutex mutex;
  std::set<std::thread::id> threads;
  test::ForwardingFileSystem own;
  test::HookedFileSystem files(
      [&](const auto& /*call*/) {
        const std::lock_guard lock(mutex);
        threads.insert(std::this_thread::get_id());
      },
      own);
  CheckpointStore store(home, {}, {.fileSystem = &files, .lanes = 8});
  store.save([](Draft& draft) { draft.stage("a", noise(3 * kChunkBytes, 1)); });
  EXPECT_TRUE(store.latest());
  EXPECT_EQ(threads.size(), 1U);
}

TEST_F(Lanes, AResumeReadsEachByteOnceAndFallsBackFromDamageInAnyFile) {
  const std::array states{noise(2 * kChunkBytes + 9, 1), noise(2 * kChunkBytes + 9, 2)};
  std::atomic<std::size_t> read = 0;
  test::HookedFileSystem files([&](const auto& call) {
    if (call.name == "read" && call.path.filename() != "manifest.yml") read += call.bytes;
  });
  for (const std::string damaged : {"", "staged", "written", "unread", "swallowed"}) {
    std::filesystem::remove_all(home);
    for (const std::string& state : states) {
      CheckpointStore(home, {}).save([&](Draft& draft) {
        for (const char* name : {"staged", "unread", "swallowed"})
          draft.stage(name, bytesOf(state));
        draft.write("written", state);
      });
    }
    if (!damaged.empty()) test::flipBit(home / "00000002" / damaged, kChunkBytes + 1);
    read = 0;
    std::string log;
    std::string staged = states[0];
    std::string written;
    const auto found = CheckpointStore(home, {}, {&files, test::logInto(log)})
                           .resume([&](const Generation& saved) {
                             test::messageOf<std::exception>([&] { saved.read("swallowed"); });
                             saved.readInto("staged", writable(staged));
                             written = saved.read("written");
                           });
    EXPECT_EQ(found.value().id, damaged.empty() ? 2U : 1U);
    EXPECT_TRUE(staged == states.at(found->id - 1) && written == staged);
    EXPECT_EQ(log.find(damaged + " doesn't match") == std::string::npos, damaged.empty());
    EXPECT_TRUE(!damaged.empty() || read == 4 * staged.size()) << read;
  }
}

TEST_F(Lanes, AnErrorOfTheHostCountsOnlyIfTheGenerationIsIntact) {
  CheckpointStore store(home, {});
  for (const char* state : {"1", "2"}) store.save([&](Draft& draft) { draft.write("a", state); });
  const auto parse = [](const Generation& saved) {
    (void)std::stoi(test::slurp(saved.directory / "a"));
  };
  test::overwrite(home / "00000002/a", "x");
  EXPECT_EQ(store.resume(parse).value().id, 1U);
  EXPECT_THROW(store.resume([](const Generation&) { throw std::range_error("no"); }),
               std::range_error);
}

TEST_F(Lanes, AReaderWithoutTheLockFollowsAWriterThatPrunesUnderIt) {
  CheckpointStore writer(home, {});
  const auto save = [&] { writer.save([](Draft& draft) { draft.stage("a", std::string("x")); }); };
  save();
  std::string log;
  CheckpointStore reader(home, {}, {.log = test::logInto(log), .readOnly = true});
  const auto found = reader.resume([&](const Generation& saved) {
    // The first generation goes before it is verified, and the second one after that.
    const Path file = saved.id == 1 ? saved.directory / "a" : saved.path("a");
    for (int more = 0; more < 3 && saved.id < 7; ++more) save();
    saved.id == 1 ? saved.read("a") : readFile(FileSystem::posix(), file);
  });
  EXPECT_EQ(found.value().id, 7U);
  EXPECT_EQ(log, "");
}

TEST_F(Lanes, ASnapshotCopiesSharedMemoryOnceAndOnlyWithinItsLimits) {
  for (const auto& [limit, atOnce, fits] : {std::tuple<std::uint64_t, int, bool>{100'000, 1, true},
                                            {99'999, 1, false},
                                            {UINT64_MAX, INT_MAX, false}}) {
    std::filesystem::remove_all(home);
    std::string log;
    CheckpointStore store(
        home, {}, {.log = test::logInto(log), .snapshotBytes = limit, .ranksOnMachine = atOnce});
    std::string state(100'000, 'a');
    Draft draft = store.begin();
    draft.stage("whole", bytesOf(state));
    draft.stage("part", bytesOf(state).subspan(10, 3));
    draft.stage("owned", std::string(500'000, 'o'));
    ASSERT_EQ(draft.snapshot(), fits);
    EXPECT_EQ(log.find("so training waits for the save") == std::string::npos, fits);
    std::ranges::fill(state, 'b');
    const Generation saved = draft.commit();
    EXPECT_TRUE(saved.read("whole") == std::string(state.size(), fits ? 'a' : 'b'));
    EXPECT_EQ(saved.read("part"), fits ? "aaa" : "bbb");
  }
}

TEST_F(Lanes, ADraftThatIsInterruptedTakesANewerStateInTheSameSpace) {
  StopSource until;
  std::vector<std::string> removed;
  test::HookedFileSystem files([&](const auto& call) {
    if (call.name == "write") until.requestStop();
    if (call.name == "remove") removed.push_back(call.path.filename());
  });
  CheckpointStore store(home, {}, {.fileSystem = &files, .lanes = 1});
  Draft draft = store.begin();
  bool stepHasRun = false;
  draft.write("written", "old");
  for (const char* name : {"kept", "dropped"}) draft.stage(name, noise(3 * kChunkBytes, 1));
  draft.then([&](Draft& /*draft*/) { stepHasRun = true; });
  EXPECT_FALSE(draft.flush(until.token()));
  EXPECT_DOUBLE_EQ(draft.shareWritten(), 1.0 / 6);
  EXPECT_THROW(draft.commit(), SaveError);

  removed.clear();
  draft.restart();
  draft.stage("kept", std::string("new"));
  draft.then([](Draft& it) { it.write("size", std::to_string(it.record("kept").size)); });
  const Generation saved = draft.commit();
  EXPECT_THAT(removed, testing::ElementsAre("written", "dropped"));
  EXPECT_THAT(test::namesIn(saved.directory), testing::ElementsAre("kept", "manifest.yml", "size"));
  EXPECT_EQ(store.latest().value().read("kept") + saved.read("size"), "new3");
  EXPECT_FALSE(stepHasRun);
}

}  // namespace
}  // namespace fermata
