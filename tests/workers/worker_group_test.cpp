#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>
#include <thread>

#include "fermata/workers.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using namespace std::chrono_literals;

class Workers : public testing::Test {
 protected:
  /// The script runs in the scratch folder.
  ChildProcess shell(const std::string& script) const {
    return {std::vector<std::string>{"sh", "-c", "cd \"$0\"; " + script, scratch.path()}};
  }

  /// Waits until a process has run `echo $$ > NAME`, and returns its id.
  pid_t awaitId(const std::string& name) const {
    while (!std::filesystem::exists(scratch / name) || !test::slurp(scratch / name).ends_with('\n'))
      std::this_thread::sleep_for(1ms);
    return std::stoi(test::slurp(scratch / name));
  }

  static bool isGone(pid_t id) { return ::kill(id, 0) != 0; }

  /// Waits for the process to end. A zombie counts as ended, since the first process of a container
  /// may never reap orphans.
  static bool goes(pid_t id) {
    for (int waited = 0; waited < 60'000; ++waited) {
      if (::access(("/proc/" + std::to_string(id) + "/cwd").c_str(), F_OK) != 0) return true;
      std::this_thread::sleep_for(1ms);
    }
    return false;
  }

  static void waitForStop(const StopToken& stop) {
    while (stop.sleepFor(1h)) {
    }
  }

  test::Scratch scratch;
};

TEST_F(Workers, ResultsAreCollectedInOrderAndOneFailureHarmsNoOther) {
  WorkerGroup group({});
  int done = 0;
  group.add([](const StopToken&) { throw std::domain_error("lost"); });
  group.add([&](const StopToken&) { ++done; });
  group.add(shell("echo out; exit 3"));
  group.add(shell("kill -USR1 $$"));
  group.add(ChildProcess{std::vector<std::string>{"./absent"}});
  group.add(ChildProcess{[] { return 7; }});
  group.add(ChildProcess{.body = [] { return 0; }, .log = scratch / "no/log"});

  std::vector<std::string> endings;
  const std::vector<WorkerResult> results = group.waitForAll();
  std::transform(results.begin(), results.end(), std::back_inserter(endings),
                 std::mem_fn(&WorkerResult::ending));
  EXPECT_THAT(endings, testing::ElementsAre("failed", "exited with 0", "exited with 3",
                                            "was killed by SIGUSR1", "exited with 127",
                                            "exited with 7", "failed"));
  EXPECT_THROW(std::rethrow_exception(results[0].error), std::domain_error);
  EXPECT_EQ(results[2].output, "out\n");
  EXPECT_EQ(done, 1);
  EXPECT_FALSE(group.anyRunning());
  EXPECT_THROW(group.wait(0), std::out_of_range);
}

TEST_F(Workers, PendingOnesStartInOrderUnlessTheyAreCancelled) {
  WorkerGroup group({}, {.mostAtOnce = 1});
  std::latch go(1);
  std::string order;
  const auto first = group.add([&](const StopToken&) { go.wait(); });
  const auto cancelled = group.add([&](const StopToken&) { order += "x"; });
  EXPECT_TRUE(group.anyRunning());
  EXPECT_FALSE(group.waitFor(first, 1ms));
  EXPECT_EQ(group.cancelPending(), 1U);
  EXPECT_TRUE(group.wait(cancelled).cancelled);
  for (const char* letter : {"a", "b", "c"})
    group.add([&, letter](const StopToken&) { order += letter; });
  go.count_down();
  EXPECT_EQ(group.waitForAll().size(), 4U);
  EXPECT_EQ(order, "abc");
}

TEST_F(Workers, TerminatingSendsTermToTheWholeTreeAndThenKillsWhatIgnoresIt) {
  WorkerGroup polite({}, {.grace = 1h});
  polite.add(shell(R"(setsid sh -c 'trap "echo tidy > left; exit" TERM; echo $$ > a
                                    while :; do sleep 0.01; done' & wait)"));
  polite.add(waitForStop);
  const pid_t inOtherSession = awaitId("a");
  EXPECT_EQ(polite.terminate().front().signal, SIGTERM);
  EXPECT_TRUE(isGone(inOtherSession));
  EXPECT_EQ(test::slurp(scratch / "left"), "tidy\n");
  EXPECT_TRUE(polite.wait(polite.add(waitForStop)).cancelled);

  WorkerGroup deaf({}, {.grace = 20ms});
  deaf.add([](const StopToken& stop) {
    waitForStop(stop);
    throw std::runtime_error("it fails to stop well");
  });
  deaf.add(shell("trap '' TERM; (setsid sh -c 'echo $$ > b; exec sleep 1000' &); sleep 1000"));
  const pid_t orphan = awaitId("b");
  const std::vector<WorkerResult> results = deaf.terminate();
  EXPECT_TRUE(results[0].error);
  EXPECT_EQ(results[1].signal, SIGKILL);
  EXPECT_TRUE(isGone(orphan));
}

TEST_F(Workers, AStopEndsEvenAChildThatFloodsItsOutput) {
  StopSource stop;
  WorkerGroup group(stop.token());
  const auto child = group.add(shell("echo $$ > a; exec yes"));
  awaitId("a");
  stop.requestStop();
  EXPECT_EQ(group.wait(child).signal, SIGTERM);
}

TEST_F(Workers, WhatAChildLeavesRunningIsNamedAndEnded) {
  WorkerGroup group({});
  const WorkerResult result = group.wait(group.add(
      shell("setsid sleep 1000 & echo $! > a; until grep -q sleep /proc/$!/comm; do :; done")));
  EXPECT_TRUE(result.succeeded());
  EXPECT_THAT(result.leftovers, testing::ElementsAre("sleep"));
  EXPECT_TRUE(isGone(awaitId("a")));

  ChildProcess patient = shell("(sleep 0.05; echo late) &");
  patient.linger = 1h;
  const WorkerResult waited = group.wait(group.add(patient));
  EXPECT_EQ(waited.output, "late\n");
  EXPECT_TRUE(waited.leftovers.empty());
}

TEST_F(Workers, ASignalReachesTheChildAloneAndItsLogGetsBothOutputs) {
  WorkerGroup group({});
  ChildProcess process = shell("echo out; echo err >&2; sleep 1000 & echo $$ > a; wait");
  process.log = scratch.write("log", "before\n");
  const auto child = group.add(process);
  awaitId("a");
  EXPECT_TRUE(group.signal(child, SIGHUP));
  const WorkerResult result = group.wait(child);
  EXPECT_EQ(result.signal, SIGHUP);
  EXPECT_EQ(result.leftovers.size(), 1U);
  EXPECT_EQ(test::slurp(process.log), "before\nout\nerr\n");
}

TEST_F(Workers, NoDescendantOutlivesAHostThatIsKilled) {
  const pid_t host = ::fork();
  if (host == 0) {
    WorkerGroup group({});
    group.add(shell("trap '' TERM; setsid sh -c 'echo $$ > a; exec sleep 1000' & wait"));
    group.waitForAll();
    ::_exit(0);
  }
  const pid_t grandchild = awaitId("a");
  ::kill(host, SIGKILL);
  int status = 0;
  ::waitpid(host, &status, 0);
  EXPECT_TRUE(WIFSIGNALED(status));
  EXPECT_TRUE(goes(grandchild));
}

TEST_F(Workers, ASubreaperThatIsKilledTakesTheChildsGroupAlong) {
  WorkerGroup group({});
  const auto child =
      group.add(shell("sleep 1000 & echo $! > a; until grep -q keeper /proc/$PPID/comm; do :; "
                      "done; kill -9 $PPID; wait"));
  EXPECT_EQ(group.wait(child).signal, SIGKILL);
  EXPECT_TRUE(goes(awaitId("a")));
}

}  // namespace
}  // namespace fermata
