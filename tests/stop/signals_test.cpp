#include "fermata/signals.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "fermata/stop.hpp"

namespace fermata {
namespace {

std::atomic<int> hostCalls{0};

/// Starts from default dispositions, whatever the test runner inherited.
class Signals : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    reset();
  }
  void TearDown() override { reset(); }

  static void reset() {
    for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
      std::signal(signal, SIG_DFL);
    }
    hostCalls = 0;
  }

  static auto handlerOf(int signal) {
    struct sigaction action {};
    ::sigaction(signal, nullptr, &action);
    return action.sa_handler;
  }
};

TEST_F(Signals, EachStopSignalStopsEveryRunAndGivesItsStatus) {
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGUSR2, SIGXCPU}) {
    const SignalHandlers handlers;
    const StopSource before;
    EXPECT_FALSE(before.token().stopRequested());
    std::raise(signal);
    const StopSource after;
    EXPECT_EQ(before.token().reason().exitStatus(), 128 + signal);
    EXPECT_EQ(after.token().reason().signal, signal);
  }
}

TEST_F(Signals, ARepeatedStopSignalChangesNothing) {
  const SignalHandlers handlers;
  const StopSource source;
  for (const int signal : {SIGTERM, SIGTERM, SIGHUP, SIGINT, SIGINT}) std::raise(signal);
  EXPECT_EQ(source.token().reason().signal, SIGTERM);
}

TEST_F(Signals, ASignalWakesAWaitOnAnotherThread) {
  const SignalHandlers handlers;
  const StopSource source;
  auto slept = std::async(std::launch::async,
                          [&] { return source.token().sleepFor(std::chrono::hours(1)); });
  std::raise(SIGTERM);
  EXPECT_FALSE(slept.get());
}

TEST_F(Signals, SaveAndReportRequestsReachEveryRunOnce) {
  const SignalHandlers handlers({.actions = {{SIGUSR2, SignalAction::Report}}});
  StopSource first;
  StopSource second;
  std::raise(SIGUSR1);
  EXPECT_TRUE(first.takeSaveRequest());
  EXPECT_TRUE(second.takeSaveRequest());
  EXPECT_FALSE(first.takeReportRequest());
  std::raise(SIGUSR2);
  EXPECT_TRUE(first.takeReportRequest());
  EXPECT_FALSE(first.takeSaveRequest());
  EXPECT_FALSE(first.token().stopRequested());
  EXPECT_FALSE(StopSource().takeSaveRequest());
}

TEST_F(Signals, TheHostsHandlersAreChainedAndRestored) {
  const auto plain = +[](int /*signal*/) { ++hostCalls; };
  std::signal(SIGTERM, plain);
  struct sigaction withInfo {};
  withInfo.sa_flags = SA_SIGINFO;
  withInfo.sa_sigaction = [](int, siginfo_t* info, void*) { hostCalls += 10 * info->si_signo; };
  ::sigaction(SIGHUP, &withInfo, nullptr);
  {
    const SignalHandlers handlers;
    std::raise(SIGTERM);
    std::raise(SIGHUP);
    EXPECT_EQ(hostCalls, 1 + 10 * SIGHUP);
    EXPECT_TRUE(StopSource().token().stopRequested());
  }
  EXPECT_EQ(handlerOf(SIGTERM), plain);
  EXPECT_EQ(handlerOf(SIGINT), SIG_DFL);
}

TEST_F(Signals, ARunKeepsItsStopAfterTheHandlersEndAndTheNextStartsClean) {
  const StopSource stopped;
  {
    const SignalHandlers handlers;
    std::raise(SIGTERM);
    EXPECT_TRUE(stopped.token().stopRequested());
  }
  EXPECT_EQ(stopped.token().reason().signal, SIGTERM);
  EXPECT_TRUE(StopSource().token().sleepFor(std::chrono::milliseconds(1)));
}

TEST_F(Signals, AnIgnoredSignalStaysSoUnlessItIsGivenAnAction) {
  std::signal(SIGHUP, SIG_IGN);
  SignalHandlers handlers(SignalHandlers::Hold{});
  const StopSource source;
  std::raise(SIGHUP);
  handlers.obey({});
  EXPECT_EQ(handlerOf(SIGHUP), SIG_IGN);
  EXPECT_FALSE(source.token().stopRequested());
  handlers.obey({.actions = {{SIGHUP, SignalAction::SaveAndExit}}});
  EXPECT_FALSE(source.token().stopRequested());
  std::raise(SIGHUP);
  EXPECT_TRUE(source.token().stopRequested());
}

TEST_F(Signals, AHeldSignalObeysThePolicyThatComesLater) {
  SignalHandlers handlers(SignalHandlers::Hold{});
  StopSource source;
  std::raise(SIGTERM);
  std::raise(SIGUSR1);
  EXPECT_FALSE(source.token().stopRequested());
  handlers.obey({.actions = {{SIGTERM, SignalAction::SaveAndContinue},
                             {SIGUSR1, SignalAction::SaveAndExit}}});
  EXPECT_TRUE(source.takeSaveRequest());
  EXPECT_EQ(source.token().reason().signal, SIGUSR1);
}

TEST_F(Signals, ABlockedSignalIsUnblockedForTheScope) {
  sigset_t mask;
  ::sigemptyset(&mask);
  ::sigaddset(&mask, SIGINT);
  ::pthread_sigmask(SIG_BLOCK, &mask, nullptr);
  {
    const SignalHandlers handlers;
    std::raise(SIGINT);
    EXPECT_EQ(StopSource().token().reason().signal, SIGINT);
  }
  sigset_t after;
  ::pthread_sigmask(SIG_UNBLOCK, &mask, &after);
  EXPECT_EQ(::sigismember(&after, SIGINT), 1);
}

TEST_F(Signals, MisuseIsRefusedAndLeavesNothingInstalled) {
  EXPECT_THROW(SignalHandlers({.actions = {{SIGSEGV, SignalAction::Report}}}),
               std::invalid_argument);
  EXPECT_EQ(handlerOf(SIGTERM), SIG_DFL);
  const SignalHandlers handlers;
  EXPECT_THROW(SignalHandlers(), std::logic_error);
}

void raiseUnder(const SignalPolicy& policy, int signal, int times) {
  const SignalHandlers handlers(policy);
  for (int i = 0; i < times; ++i) {
    std::raise(signal);
    // After this long, the next signal no longer counts as a duplicate of this one.
    std::this_thread::sleep_for(std::chrono::milliseconds(101));
  }
}

TEST_F(Signals, ExitImmediatelyAndASecondCtrlCEndTheProcessWithAStatus) {
  SignalPolicy policy{.actions = {{SIGTERM, SignalAction::ExitImmediately}}};
  EXPECT_EXIT(raiseUnder(policy, SIGTERM, 1), testing::ExitedWithCode(143), "");
  EXPECT_EXIT(raiseUnder(policy, SIGINT, 2), testing::ExitedWithCode(130), "");
  policy.exitStatus = 85;
  EXPECT_EXIT(raiseUnder(policy, SIGTERM, 1), testing::ExitedWithCode(85), "");
}

TEST_F(Signals, AForkedChildGetsTheEarlierHandlersBackUnlessItIsToOutlastASignal) {
  for (const bool outlasts : {false, true}) {
    const SignalHandlers handlers({.childrenOutlastSignals = outlasts});
    const pid_t child = ::fork();
    if (child == 0) {
      std::raise(SIGTERM);
      ::_exit(0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, outlasts ? 0 : SIGTERM);
    const StopSource stop;
    EXPECT_FALSE(stop.token().stopRequested());
    std::raise(SIGTERM);
    EXPECT_TRUE(stop.token().stopRequested());
  }
}

TEST_F(Signals, AWriteToAPipeWithoutAReaderFailsAndEndsNothing) {
  const auto inherited = std::signal(SIGPIPE, SIG_DFL);
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  ::close(ends[0]);
  {
    const SignalHandlers handlers;
    EXPECT_EQ(::write(ends[1], "x", 1), -1);
    EXPECT_FALSE(StopSource().token().stopRequested());
  }
  ::close(ends[1]);
  EXPECT_EQ(std::signal(SIGPIPE, inherited), SIG_DFL);
}

}  // namespace
}  // namespace fermata
