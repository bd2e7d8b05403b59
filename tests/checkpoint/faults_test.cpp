#include <gtest/gtest.h>

#include "fermata/checkpoint.hpp"
#include "support/memory_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using test::MemoryFileSystem;
using Loss = MemoryFileSystem::Loss;

/// Resumes, saves `state` in a file of each kind, and drops old generations. Sets `committed` as
/// soon as the commit has succeeded.
void resumeAndSave(MemoryFileSystem& files, const std::string& state, bool& committed) {
  CheckpointStore store("store", {}, {&files});
  store.latest();
  store.prune({});
  Draft draft = store.begin();
  draft.write("a", state);
  draft.writeStream("b", [&](std::ostream& out) { out << state; });
  draft.writeFile("c", [&](const Path& file) { files.create(file)->append(bytesOf(state)); });
  draft.stage("d", state);
  draft.writeFolder("e", [&](const Path& folder) {
    files.makeDirectory(folder / "f");
    files.create(folder / "f/g")->append(bytesOf(state));
  });
  draft.commit();
  committed = true;
  store.prune({});
}

std::string recover(MemoryFileSystem& files) {
  std::string log;
  CheckpointStore store("store", {}, {&files, test::logInto(log)});
  const std::optional<Generation> latest = store.latest();
  EXPECT_EQ(log, "") << "a committed generation must never be found damaged";
  if (!latest) return "nothing";
  std::string state = latest->read("a");
  for (const char* name : {"b", "c", "d", "e/f/g"}) EXPECT_EQ(latest->read(name), state);
  return state;
}

/// Returns false once `call` lies beyond the end of the save.
bool survivesFailureOf(int call, bool forGood, Loss loss, int earlierSaves) {
  MemoryFileSystem files;
  bool committed = false;
  for (int i = 0; i < earlierSaves; ++i) resumeAndSave(files, "old" + std::to_string(i), committed);
  const std::string old = recover(files);

  committed = false;
  files.failCall(call, forGood);
  try {
    resumeAndSave(files, "new", committed);
  } catch (const std::runtime_error&) {
    EXPECT_FALSE(committed) << "failing to prune is no reason to fail";
  }
  const bool reached = files.hasFailed();
  files.reboot(loss);

  const std::string found = recover(files);
  EXPECT_TRUE(found == "new" || (found == old && !committed)) << found << " after call " << call;

  resumeAndSave(files, "next", committed);
  EXPECT_EQ(recover(files), "next");
  EXPECT_LE(files.list("store").size(), 2U) << "debris must be cleared";
  return reached;
}

TEST(StoreFaults, AFailureOrPowerCutAtAnyCallLeavesTheOldStateOrTheNew) {
  for (const int earlierSaves : {0, 1, 3}) {
    for (const Loss loss : {Loss::Nothing, Loss::Data, Loss::DataAndNames}) {
      for (const bool forGood : {false, true}) {
        int call = 0;
        while (survivesFailureOf(call, forGood, loss, earlierSaves)) ++call;
        EXPECT_GT(call, 15);
      }
    }
  }
}

TEST(StoreFaults, AFailedWriteIsASaveError) {
  MemoryFileSystem files;
  CheckpointStore store("store", {}, {&files});
  Draft draft = store.begin();
  files.failCall(1, false);
  EXPECT_THROW(draft.write("a", "content"), SaveError);
}

TEST(StoreFaults, AFailedStreamIsASaveErrorThoughItsWriterNeverLooks) {
  MemoryFileSystem files;
  CheckpointStore store("store", {}, {&files});
  Draft draft = store.begin();
  const auto produce = [&](std::ostream& out) {
    files.failCall(0, false);
    out << std::string(1 << 20, 'x') << "and more";
  };
  EXPECT_THROW(draft.writeStream("a", produce), SaveError);
  EXPECT_THROW(draft.writeStream("b", [](std::ostream& out) { out.seekp(0); }), SaveError);
}

TEST(StoreFaults, AFailureThatTheHostSwallowsIsNeverCommitted) {
  MemoryFileSystem files;
  CheckpointStore store("store", {}, {&files});
  Draft draft = store.begin();
  const auto swallow = [&](ByteSink& sink) {
    files.failCall(0, false);
    EXPECT_THROW(sink.append(bytesOf("content")), std::system_error);
  };
  EXPECT_THROW(draft.write("a", swallow), SaveError);
  draft.write("b", "content");
  EXPECT_THROW(draft.commit(), SaveError);
}

TEST(StoreFaults, TheParentsOfANewStoreSurviveAPowerCut) {
  MemoryFileSystem files;
  CheckpointStore("runs/7/store", {}, {&files}).save([](Draft& draft) { draft.write("a", "one"); });
  files.reboot(Loss::DataAndNames);
  EXPECT_EQ(CheckpointStore("runs/7/store", {}, {&files}).latest().value().read("a"), "one");
}

TEST(StoreFaults, AFileIsPutInPlaceWholeOrNotAtAllWithOrWithoutLinks) {
  for (const bool links : {true, false}) {
    bool reached = true;
    for (int call = 0; reached; ++call) {
      MemoryFileSystem files;
      files.supportsLinks = links;
      writeIntoPlace(files, "new", "from");
      writeIntoPlace(files, "old", "to");
      files.failCall(call, true);
      const std::string error =
          test::messageOf<std::system_error>([&] { linkIntoPlace(files, "from", "to"); });
      reached = files.hasFailed();
      files.reboot(Loss::Data);
      const std::string found = readFile(files, "to");
      EXPECT_TRUE(found == "new" || (found == "old" && reached)) << error;
    }
  }
}

}  // namespace
}  // namespace fermata
