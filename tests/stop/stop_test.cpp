#include "fermata/stop.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>

#include "stop/wakeup.hpp"

namespace fermata {
namespace {

using namespace std::chrono_literals;

TEST(Stop, ADefaultTokenNeverStops) {
  const StopToken token;
  EXPECT_FALSE(token.stopRequested());
  EXPECT_EQ(token.reason().exitStatus(), 0);
  EXPECT_TRUE(token.sleepFor(1ms));
}

TEST(Stop, ARequestStopsOnlyItsOwnSourceAndThoseThatFollowIt) {
  const StopSource parent;
  StopSource child(parent.token());
  const StopSource grandchild(child.token());
  const StopSource other;
  child.requestStop();
  EXPECT_THROW(grandchild.token().throwIfStopped(), Stopped);
  EXPECT_EQ(grandchild.token().reason().exitStatus(), 143);
  EXPECT_FALSE(parent.token().stopRequested());
  EXPECT_FALSE(other.token().stopRequested());
}

TEST(Stop, TheFirstReasonStands) {
  StopSource parent;
  StopSource source(parent.token());
  parent.requestStop(SIGHUP);
  source.requestStop();
  parent.requestStop(SIGTERM);
  EXPECT_EQ(source.token().reason().name(), "SIGHUP");
  EXPECT_EQ(source.token().reason().exitStatus(), 129);
}

TEST(Stop, ATokenOutlivesItsSource) {
  StopToken token;
  {
    StopSource source;
    token = source.token();
    source.requestStop();
  }
  EXPECT_EQ(token.reason().kind, StopReason::Kind::Request);
}

TEST(Stop, AStopWakesEveryKindOfWait) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  StopSource parent;
  const StopSource source(parent.token());
  auto sleeper = std::async(std::launch::async, [&] {
    return source.token().sleepFor(std::chrono::milliseconds::max());
  });
  auto reader =
      std::async(std::launch::async, [&] { return source.token().waitReadable(ends[0]); });
  EXPECT_EQ(reader.wait_for(10ms), std::future_status::timeout);
  parent.requestStop();
  EXPECT_FALSE(sleeper.get());
  EXPECT_FALSE(reader.get());
  EXPECT_TRUE(source.token().waitWritable(ends[1])) << "what is ready counts after a stop too";
  ::close(ends[0]);
  ::close(ends[1]);
}

TEST(Stop, AStopInAForkedChildDoesNotWakeItsParent) {
  const detail::Wakeup wakeup;
  const pid_t child = ::fork();
  if (child == 0) {
    wakeup.notify();
    ::_exit(0);
  }
  ASSERT_EQ(::waitpid(child, nullptr, 0), child);
  pollfd event{wakeup.descriptor(), POLLIN, 0};
  EXPECT_EQ(::poll(&event, 1, 0), 0);
  wakeup.notify();
  EXPECT_EQ(::poll(&event, 1, 0), 1);
}

TEST(Stop, SaveRequestsAreTakenOnceAndDoNotStop) {
  StopSource source;
  EXPECT_FALSE(source.takeSaveRequest());
  source.requestSave();
  source.requestSave();
  EXPECT_TRUE(source.takeSaveRequest());
  EXPECT_FALSE(source.takeSaveRequest());
  EXPECT_FALSE(source.token().stopRequested());
}

TEST(Stop, EachErrorHasItsExitStatus) {
  EXPECT_EQ(exitStatusFor(InputError("")), 2);
  EXPECT_EQ(exitStatusFor(SaveError("")), 74);
  EXPECT_EQ(exitStatusFor(Stopped()), 143);
  EXPECT_EQ(exitStatusFor(std::bad_alloc()), 1);
}

}  // namespace
}  // namespace fermata
