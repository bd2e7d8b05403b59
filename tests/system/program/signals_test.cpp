#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::HasSubstr;

class ProgramSignals : public testing::Test {
 protected:
  /// Returns the arguments of a run that has no end.
  Arguments endless(const std::string& more = "") const { return task.arguments("run", more); }
  bool hasCheckpoint() const {
    return std::filesystem::exists(task.model("run").string() + ".progress.yml");
  }

  ToyTask task{200};
};

TEST_F(ProgramSignals, AStormOfSigtermsStillEndsInExit143) {
  for (int round = 0; round < 10; ++round) {
    Process process(endless());
    ASSERT_TRUE(process.await(round % 2 == 0 ? "Fermata" : "Ep. "));
    while (process.running()) process.signal(SIGTERM);
    ASSERT_EQ(process.finish(), 143) << process.output();
  }
  EXPECT_TRUE(hasCheckpoint());
}

TEST_F(ProgramSignals, AnUpdateOfBaseThatWouldTakeHoursIsNotWaitedFor) {
  const ToyTask large(500'000);
  Process process(large.arguments("run",
                                  "--dim-emb 512 --transformer-dim-ffn 2048 --transformer-heads 8 "
                                  "--enc-depth 6 --dec-depth 6 --exponential-smoothing 0 "
                                  "--mini-batch 500000 --optimizer-delay 8000"));
  ASSERT_TRUE(process.await("Training started"));
  process.awaitWork(3);
  process.signal(SIGTERM);
  EXPECT_EQ(process.finish(), 143);
  EXPECT_THAT(process.output(), HasSubstr("with update 0 saved"));
}

TEST_F(ProgramSignals, EachStopSignalSavesAndGivesItsOwnStatus) {
  for (const int signal : {SIGINT, SIGHUP, SIGUSR2, SIGXCPU}) {
    Process process(endless());
    ASSERT_TRUE(process.await("Ep. "));
    process.signal(signal);
    EXPECT_EQ(process.finish(), 128 + signal);
    EXPECT_THAT(process.output(), HasSubstr("Saved update"));
  }
}

TEST_F(ProgramSignals, OneSignalSavesAnotherReportsAndTheStatusCanBeChosen) {
  Process process(endless("--sigusr2 report --stop-exit-code 85"));
  ASSERT_TRUE(process.await("Ep. "));
  process.signal(SIGUSR2);
  ASSERT_TRUE(process.await("] At update "));
  EXPECT_FALSE(hasCheckpoint());
  process.signal(SIGUSR1);
  ASSERT_TRUE(process.await("Saved update"));
  ASSERT_TRUE(process.await("Ep. "));
  EXPECT_TRUE(hasCheckpoint());
  process.signal(SIGTERM);
  EXPECT_EQ(process.finish(), 85);
}

TEST_F(ProgramSignals, ExitImmediatelySavesNothing) {
  Process process(endless("--sigterm exit-immediately"));
  ASSERT_TRUE(process.await("Ep. "));
  process.signal(SIGTERM);
  EXPECT_EQ(process.finish(), 143);
  EXPECT_FALSE(hasCheckpoint());
}

/// Leaves `signal` blocked and pending, so that it arrives on the first line of `main`.
void sendBlocked(int signal) {
  sigset_t mask;
  ::sigemptyset(&mask);
  ::sigaddset(&mask, signal);
  ::pthread_sigmask(SIG_BLOCK, &mask, nullptr);
  ::kill(::getpid(), signal);
}

TEST_F(ProgramSignals, ABlockedSignalFromBeforeTheOptionsIsHeldAndThenObeyed) {
  const auto early = [] { sendBlocked(SIGTERM); };
  Process stopped(endless(), early);
  EXPECT_EQ(stopped.finish(), 143);
  EXPECT_THAT(stopped.output(), HasSubstr("Stopped by SIGTERM with nothing new to save"));

  Process reporting(endless("--sigterm report --after 2u"), early);
  EXPECT_EQ(reporting.finish(), 0);
  EXPECT_THAT(reporting.output(), HasSubstr("At update 1"));
}

TEST_F(ProgramSignals, UnderNohupAHangUpIsIgnoredUnlessItsOptionIsGiven) {
  for (const bool given : {false, true}) {
    Process process(endless(given ? "--sighup save-and-exit" : ""),
                    [] { std::signal(SIGHUP, SIG_IGN); });
    ASSERT_TRUE(process.await("Ep. "));
    process.signal(SIGHUP);
    if (!given) process.signal(SIGTERM);
    EXPECT_EQ(process.finish(), given ? 129 : 143);
  }
}

TEST_F(ProgramSignals, AClosedLogPipeDoesNotCostTheCheckpoint) {
  Process process(endless());
  ASSERT_TRUE(process.await("Ep. "));
  process.closeOutput();
  process.awaitWork(0.02);
  process.signal(SIGTERM);
  EXPECT_EQ(process.finish(), 143);
  EXPECT_TRUE(hasCheckpoint());
}

TEST_F(ProgramSignals, ALogPipeThatNobodyReadsDoesNotHoldUpTheStop) {
  Process process(endless(), [] { ::fcntl(STDERR_FILENO, F_SETPIPE_SZ, 16384); });
  ASSERT_TRUE(process.await("Ep. "));
  process.awaitFullOutput();
  process.signal(SIGTERM);
  EXPECT_EQ(process.waitWithoutReading(), 143);
  EXPECT_TRUE(hasCheckpoint());
}

TEST_F(ProgramSignals, AReplacementWaitsForItsPredecessorAndResumesFromItsSave) {
  Process first(endless("--disp-freq 100"));
  ASSERT_TRUE(first.await("Training started"));
  Process second(endless());
  ASSERT_TRUE(second.await("Waiting for another process"));
  first.signal(SIGTERM);
  EXPECT_EQ(first.finish(), 143);
  EXPECT_TRUE(second.await("Resuming at update"));
}

}  // namespace
}  // namespace fermata::test
