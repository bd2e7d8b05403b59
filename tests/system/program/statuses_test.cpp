#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fermata/file_system.hpp"
#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::HasSubstr;

class ProgramStatuses : public testing::Test {
 protected:
  static void limitFileSize() {
    const rlimit limit{50'000, 50'000};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }

  ToyTask task{40};
};

TEST_F(ProgramStatuses, BadInputGivesOneErrorStatus2AndNoFiles) {
  const std::string source = task.scratch / "src.txt";
  const std::vector<std::pair<Arguments, std::string>> cases{
      {{"--sigtrem", "save-and-exit"}, "unknown option --sigtrem; did you mean --sigterm?"},
      {{"--mini-batch", "many"}, "--mini-batch takes a whole number"},
      {{"-t", source, "no\nsuch"}, "cannot read 'no\\x0asuch': No such file or directory"},
      {{"-v", "no/v.spm", "no/v.spm"}, "'no/v.spm' doesn't exist, and can't be built"},
      {words(task.validation() + "--valid-translation-output " + source), "also for --train-sets"},
      {words("--valid-metrics valid-script --valid-script-path ./absent"), "can't run './absent'"},
      {{"--valid-sets", source, "absent"}, "cannot read 'absent'"},
      {{"--tsv", "-t", source}, "src.txt:1: the line has 1 field, but --tsv needs 2"},
      {{"--pretrained-model", source}, "src.txt': it is not a whole npz file"},
      {{"--log", task.scratch / "no/log"}, "cannot write --log"},
      {{"-t", source, task.scratch.write("short.txt", "w1\n")}, "src.txt' has 40 lines and"}};
  for (const auto& [arguments, message] : cases) {
    Process process(task.arguments("run", "--quiet") + arguments);
    EXPECT_EQ(process.finish(), 2);
    EXPECT_THAT(process.output(), HasSubstr(message));
    EXPECT_THAT(process.output(),
                testing::MatchesRegex("\\[[-0-9]{10} [:0-9]{8}\\] Error: [^\n]*\n"));
    EXPECT_THAT(namesIn(task.scratch / "run"), testing::IsEmpty());
  }
}

TEST_F(ProgramStatuses, WithNoGpuTheCpuIsTakenUnlessAGpuWasAskedFor) {
  const auto hideGpus = [] { ::setenv("CUDA_VISIBLE_DEVICES", "", 1); };
  Process asking(task.arguments("run", "--after 1u --cpu-threads 0 --devices 0"), hideGpus);
  EXPECT_EQ(asking.finish(), 2);
  EXPECT_THAT(asking.output(), testing::ContainsRegex("Error: --devices asks .* --cpu-threads"));
  EXPECT_THAT(namesIn(task.scratch / "run"), testing::IsEmpty());

  Process easy(task.arguments("run", "--after 1u --cpu-threads 0"), hideGpus);
  EXPECT_EQ(easy.finish(), 0);
  EXPECT_THAT(easy.output(), testing::ContainsRegex("Using the CPU, with .*, since "));
}

TEST_F(ProgramStatuses, AnUnknownMatrixLibraryIsRefusedByName) {
  Process process(task.arguments("run", "--after 1u"),
                  [] { ::setenv("FERMATA_MATRIX_LIBRARY", "mkl", 1); });
  EXPECT_EQ(process.finish(), 2);
  EXPECT_THAT(process.output(), HasSubstr("FERMATA_MATRIX_LIBRARY must be libxsmm or openblas"));
}

TEST_F(ProgramStatuses, AProcessThatMayNotExecuteWhatItWritesTrainsWithOpenBlas) {
  constexpr int kSetDenial = 65;  // This is PR_SET_MDWE, which Linux has had since 6.3.
  constexpr int kGetDenial = 66;
  if (::prctl(kGetDenial, 0L, 0L, 0L, 0L) < 0) GTEST_SKIP() << "this kernel can't forbid that";
  Process denied(task.arguments("run", "--after 2u"), [] { ::prctl(kSetDenial, 1L, 0L, 0L, 0L); });
  EXPECT_EQ(denied.finish(), 0) << denied.output();
  EXPECT_THAT(denied.output(), HasSubstr("Training waited for batches"));
  EXPECT_THAT(readFile(FileSystem::posix(), task.scratch / "run/model.npz.progress.yml"),
              HasSubstr("CPU with OpenBLAS"));
}

TEST_F(ProgramStatuses, AFailedSaveGives74AndTheLastCheckpointStands) {
  ASSERT_EQ(Process(task.arguments("run", "--after 2u")).finish(), 0);
  const auto before = savedState(task.scratch / "run");
  Process limited(task.arguments("run", "--after 4u"), limitFileSize);
  EXPECT_EQ(limited.finish(), 74);
  EXPECT_THAT(
      limited.output(),
      testing::ContainsRegex("Saving will fail: .*ulimit -f.*Training started.*File too large"));
  EXPECT_EQ(savedState(task.scratch / "run"), before);
}

TEST_F(ProgramStatuses, ABackgroundSaveThatFailsEndsTheRunWith74) {
  Process limited(task.arguments("run", "--save-freq 50ms"), limitFileSize);
  EXPECT_EQ(limited.finish(), 74);
  EXPECT_THAT(limited.output(), testing::ContainsRegex("could not be saved: .*File too large\n$"));
}

TEST_F(ProgramStatuses, ACostThatIsNotFiniteGives1AndIsNotSaved) {
  ASSERT_EQ(Process(task.arguments("run", "--after 2u")).finish(), 0);
  const std::string before = task.state("run");
  Process diverging(task.arguments("run", "--after 50u --learn-rate 1e30"));
  EXPECT_EQ(diverging.finish(), 1);
  EXPECT_THAT(diverging.output(), HasSubstr("is no longer finite at update"));
  Process overflowing(task.arguments("run", "--after 3u --learn-rate 3e38"));
  EXPECT_EQ(overflowing.finish(), 1);
  EXPECT_THAT(overflowing.output(), HasSubstr("weights are no longer finite at update 3"));
  EXPECT_EQ(task.state("run"), before);
}

TEST_F(ProgramStatuses, TheLogFileIsAppendedToEvenWithTheStandardStreamsClosed) {
  for (const char* after : {"--after 1u", "--after 2u"}) {
    Process process(task.arguments("run", after) + Arguments{"--log", task.scratch / "log"}, [] {
      for (const int stream : {0, 1, 2}) ::close(stream);
    });
    EXPECT_EQ(process.finish(), 0);
  }
  EXPECT_EQ(costsIn(slurp(task.scratch / "log")).size(), 2U);
}

TEST_F(ProgramStatuses, HelpTellsOfOptionsAndStatuses) {
  Process help({"--help"});
  EXPECT_EQ(help.finish(), 0);
  for (const char* text : {"--sigterm ACTION", "-t, --train-sets SRC TRG", "[0.0001]", "143"}) {
    EXPECT_THAT(help.output(), HasSubstr(text));
  }
  Process bare({});
  EXPECT_EQ(bare.finish(), 2);
  EXPECT_THAT(bare.output(), HasSubstr("--train-sets is required; see --help"));
}

}  // namespace
}  // namespace fermata::test
