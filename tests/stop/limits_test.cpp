#include "fermata/limits.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include "support/scratch.hpp"

namespace fermata {
namespace {

using namespace std::chrono_literals;

StopReason::Kind awaitReason(const StopSource& stop) {
  EXPECT_FALSE(stop.token().sleepFor(1min));
  return stop.token().reason().kind;
}

TEST(StopTriggers, ADeadlineStopsAsEarlyAsTheSaveNeeds) {
  StopSource stop;
  StopTriggers triggers(stop, {.deadline = StopTriggers::Clock::now() + 1h});
  triggers.reserve(50min);
  EXPECT_TRUE(stop.token().sleepFor(50ms));
  triggers.reserve(1h);
  EXPECT_EQ(awaitReason(stop), StopReason::Kind::TimeLimit);
  EXPECT_EQ(stop.token().reason().exitStatus(), 143);
}

TEST(StopTriggers, AFileStopsWhenItAppearsAndAtOnceIfItIsThere) {
  const test::Scratch scratch;
  StopSource stop;
  const StopTriggers triggers(stop, {.file = scratch / "stop"});
  EXPECT_FALSE(stop.token().stopRequested());
  scratch.write("stop", "");
  EXPECT_EQ(awaitReason(stop), StopReason::Kind::StopFile);

  StopSource next;
  const StopTriggers again(next, {.file = scratch / "stop"});
  EXPECT_EQ(next.token().reason().name(), "the stop file");
}

[[noreturn]] void hangAfterAStop() {
  StopSource stop;
  const ExitGuard guard(stop.token(), {.grace = 20ms, .lastWords = ::pause});
  stop.requestStop();
  for (;;) ::pause();
}

TEST(ExitGuardDeathTest, ItEndsAStuckProcessEvenIfItsLogIsStuckToo) {
  EXPECT_EXIT(hangAfterAStop(), testing::ExitedWithCode(74), "");
}

TEST(ExitGuard, ItDoesNothingBeforeAStopOrOnceItIsGone) {
  StopSource stop;
  {
    const ExitGuard guard(stop.token(), {.grace = 1ms});
    EXPECT_TRUE(stop.token().sleepFor(30ms));
  }
  const ExitGuard patient(stop.token(), {.grace = 1h});
  stop.requestStop();
  EXPECT_TRUE(StopToken().sleepFor(30ms));
  EXPECT_GE(stop.token().timeSinceStop(), 30ms);
}

TEST(ExitGuard, OneWithoutAGraceIsRefused) {
  EXPECT_THROW(ExitGuard({}, {}), std::invalid_argument);
}

}  // namespace
}  // namespace fermata
