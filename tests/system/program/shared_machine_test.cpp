// These tests run the program beside other runs, as another user, and under resource limits.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "base/digest.hpp"
#include "support/process.hpp"

namespace fermata::test {
namespace {

class SharedMachine : public testing::Test {
 protected:
  /// Runs a copy of the program as somebody who may read the run, but not write it.
  std::string asReader(const Arguments& arguments, int status) const {
    namespace fs = std::filesystem;
    const Path copy = task.scratch / "fermata";
    fs::copy(programPath("fermata"), copy, fs::copy_options::skip_existing);
    fs::permissions(task.scratch.path(), fs::perms::others_exec, fs::perm_options::add);
    return Process(copy, arguments,
                   [] {
                     constexpr int kNobody = 65534;
                     if (::setgid(kNobody) != 0 || ::setuid(kNobody) != 0) ::_exit(99);
                   })
        .outputAtExit(status);
  }

  ToyTask task{40};
};

TEST_F(SharedMachine, AReaderSeesTheRunGoingOnAndFindsItFinished) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  const std::string log = " --log " + (task.scratch / "run/train.log");
  Process running(task.arguments("run", "--save-freq 1" + log));
  ASSERT_TRUE(running.await("Saved update"));
  EXPECT_THAT(asReader({"status", task.model("run")}, 0),
              testing::ContainsRegex("is running: its lock is held by process [0-9]+ on "));
  running.signal(SIGTERM);
  ASSERT_EQ(running.finish(), 143);
  EXPECT_THAT(asReader(task.arguments("run", log), 74), testing::HasSubstr("read-only"));

  ASSERT_EQ(Process(task.arguments("run", "--after 1u" + log)).finish(), 0);
  asReader(task.arguments("run", "--after 1u" + log), 0);
  EXPECT_THAT(asReader(task.arguments("run", "--after 1u --mirror unused" + log), 0),
              testing::HasSubstr("--mirror is not used"));
  std::filesystem::remove_all(task.model("run").string() + ".checkpoints");
  asReader(task.arguments("run", "--after 1u" + log), 0);
}

TEST_F(SharedMachine, RunsThatStartTogetherShareAMissingVocabulary) {
  for (int round = 0; round < 5; ++round) {
    const std::string folder = std::to_string(round);
    const std::string vocabulary = task.scratch / (folder + "/built.yml");
    const Arguments common = {"--after", "1u", "--quiet", "-v", vocabulary, vocabulary};
    std::list<Process> runs;
    for (const char* name : {"/a", "/b", "/c", "/d"})
      runs.emplace_back(task.arguments(folder + name) + common);
    for (Process& run : runs) EXPECT_EQ(run.finish(), 0) << run.output();
    EXPECT_THAT(namesIn(task.scratch / folder),
                testing::ElementsAre("a", "b", "built.yml", "c", "d"));
  }
}

TEST_F(SharedMachine, WhatAKilledBuildOfAVocabularyHasLeftIsRemovedAndNothingElse) {
  const std::string vocabulary = task.scratch / "own/built.yml";
  const std::string left = "own/" + digestOf("built.yml") + "-0123abcd.fermata-tmp";
  const std::string another = digestOf("other.yml") + "-0123abcd.fermata-tmp";
  const Arguments command = task.arguments("own/run") + Arguments{"-v", vocabulary, vocabulary};
  task.scratch.write("own/" + another, "");
  task.scratch.write(left, "cut short");
  for (int start = 0; start < 2; ++start) {
    Process(command + words("--after 1u")).outputAtExit(0);
    EXPECT_THAT(namesIn(task.scratch / "own"),
                testing::UnorderedElementsAre(another, "built.yml", "run"));
    std::filesystem::remove_all(task.scratch / "own/run");
    std::filesystem::create_directory(task.scratch / "own/run");
    std::filesystem::create_hard_link(vocabulary, task.scratch / left);
  }
}

TEST_F(SharedMachine, UnderAnyLimitOnAddressSpaceARunEnds) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer's shadow alone is over any limit";
#endif
  std::vector<rlim_t> limits{200, 4000};
  for (rlim_t mebibytes = 150; mebibytes <= 705; mebibytes += 15) limits.push_back(mebibytes);
  for (const char* library : {"", "openblas"}) {
    for (const rlim_t mebibytes : limits) {
      std::filesystem::remove_all(task.scratch / "run");
      Process process(task.arguments("run", "--after 2u --dim-emb 256"), [&] {
        const rlimit limit{mebibytes << 20, mebibytes << 20};
        ::setrlimit(RLIMIT_AS, &limit);
        ::setenv("FERMATA_MATRIX_LIBRARY", library, 1);
      });
      EXPECT_THAT(process.finish(), testing::AnyOf(0, mebibytes < 4000 ? 1 : 0))
          << process.output();
    }
  }
}

}  // namespace
}  // namespace fermata::test
