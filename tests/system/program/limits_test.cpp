// These tests check time limits, the stop file, and the limit on how long a stop may take.
#include <gmock/gmock.h>

#include <csignal>
#include <ctime>

#include "fermata/last_run.hpp"
#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class ProgramLimits : public testing::Test {
 protected:
  std::string run(const std::string& options, int status,
                  const std::function<void()>& prepare = {}) {
    return Process(task.arguments("run", "--disp-freq 0 " + options), prepare).outputAtExit(status);
  }

  static std::function<void()> slurmEndsIn(int seconds) {
    return [end = std::to_string(std::time(nullptr) + seconds)] {
      ::setenv("SLURM_JOB_END_TIME", end.c_str(), 1);
    };
  }

  ToyTask task{40};
};

TEST_F(ProgramLimits, ATimeLimitGoesByASaveThatItTimesAndRemembers) {
  EXPECT_THAT(run("--time-limit 1h --after 3u", 0),
              ContainsRegex("until a save .*Saved update 1 in"));
  EXPECT_THAT(run("--time-limit 1h --after 6u", 0),
              testing::AllOf(ContainsRegex("stops 3[6-9].* s before .*, since a save has taken"),
                             testing::Not(HasSubstr("Saved update 4"))));
  EXPECT_THAT(
      run("--after 0 --time-limit 0.6", 143),
      ContainsRegex(
          "Stopped by the time limit with .*, in [.0-9]+ s; run the same command to resume\n$"));
}

TEST_F(ProgramLimits, ALimitThatIsTooShortForTheRememberedSaveGetsAWarning) {
  run("--after 1u", 0);
  writeLastRun(FileSystem::posix(), task.model("run").string() + ".checkpoints",
               {.saveTime = std::chrono::hours(9)});
  EXPECT_THAT(run("--after 2u --time-limit 1h", 0),
              ContainsRegex("too short for a save.*Saved update 2 "));
}

TEST_F(ProgramLimits, TheStopFileMayHaveAStatusOfItsOwn) {
  const std::string options =
      "--stop-exit-code 99 --stop-file-exit-code 3 --stop-file " + task.scratch / "stop";
  run(options + " --time-limit 0.1", 99);
  task.scratch.write("stop", "");
  run(options, 3);
}

TEST_F(ProgramLimits, SlurmsEndTimeIsALimitUnlessItIsPastOrSwitchedOff) {
  EXPECT_THAT(run("--after 1u", 0, slurmEndsIn(-5)), HasSubstr("is left aside"));
  EXPECT_THAT(run("--after 2u --time-limit 0", 0, slurmEndsIn(100)),
              testing::Not(HasSubstr("limit")));
  EXPECT_THAT(run("--after 3u --time-limit 1d", 0, slurmEndsIn(999)),
              ContainsRegex("time limit of 9[0-9][0-9]\\."));
}

TEST_F(ProgramLimits, AStopFileSavesAndKeepsTheRunStoppedUntilItIsRemoved) {
  const std::string option = "--stop-file " + (task.scratch / "stop");
  Process process(task.arguments("run", option));
  ASSERT_TRUE(process.await("Ep. "));
  task.scratch.write("stop", "");
  EXPECT_EQ(process.finish(), 143);
  EXPECT_THAT(process.output(),
              ContainsRegex("Stopped by the stop file with update [0-9]+ saved, in "
                            "[.0-9]+ s; remove '.*/stop' and run the same command"));
  EXPECT_THAT(run(option + " --stop-exit-code 99", 99), HasSubstr("with nothing new to save"));
}

TEST_F(ProgramLimits, ASaveThatCannotMeetTheGraceGives74AndTheLastCheckpointStands) {
  const std::string large =
      "--dim-emb 512 --transformer-dim-ffn 8192 --mini-batch 1 --cpu-threads 2 ";
  run(large + "--after 1u", 0);
  const std::string before = task.state("run");
  Process hurried(task.arguments("run", large + "--after 0 --grace 1ms"));
  ASSERT_TRUE(hurried.await("Ep. "));
  hurried.signal(SIGTERM);
  EXPECT_EQ(hurried.finish(), 74);
  EXPECT_EQ(task.state("run"), before);

  Process easy(task.arguments("run", large + "--after 0 --grace 1h"));
  ASSERT_TRUE(easy.await("Resuming at update 1 ") && easy.await("Ep. "));
  easy.signal(SIGTERM);
  EXPECT_EQ(easy.finish(), 143);
}

}  // namespace
}  // namespace fermata::test
