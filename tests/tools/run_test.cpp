// These tests check `fermata run`, with real workers and real signals.
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "fermata/resources.hpp"
#include "support/feed.hpp"
#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::HasSubstr;

class Launching : public testing::Test {
 protected:
  static Arguments shell(const std::string& script) { return {"sh", "-c", script}; }

  /// Starts the launcher in the scratch folder.
  Process start(const std::string& options, const Arguments& commands) const {
    return Process(words("run " + options + " --") + commands, [this] {
      ::unsetenv("CUDA_VISIBLE_DEVICES");
      std::filesystem::current_path(task.scratch.path());
    });
  }

  std::string finish(const std::string& options, const Arguments& commands, int status) const {
    return start(options, commands).outputAtExit(status);
  }

  std::string file(const std::string& name) const { return slurp(task.scratch / name); }
  bool isGone(const std::string& idFile) const { return ::kill(std::stoi(file(idFile)), 0) != 0; }

  ToyTask task{40};
  const Arguments next{":::"};
  const std::vector<int> cpus = availableResources().cpus;
  const std::string oneCpu = " --cpu-list " + std::to_string(cpus.back());
};

TEST_F(Launching, EachWorkerIsConfinedToItsLease) {
  if (cpus.size() < 2) GTEST_SKIP() << "there is only one CPU";
  finish("-n 2 -o {worker}.log --gpu-list 4-5,GPU-a,7 --cpu-list " + std::to_string(cpus[1]) + "," +
             std::to_string(cpus[0]),
         shell("echo {worker} $FERMATA_WORKER $FERMATA_WORKERS $CUDA_VISIBLE_DEVICES >&2; grep "
               "Cpus_allowed_list /proc/self/status"),
         0);
  EXPECT_EQ(file("0.log"), "0 0 2 4,5\nCpus_allowed_list:\t" + std::to_string(cpus[1]) + "\n");
  EXPECT_EQ(file("1.log"), "1 1 2 GPU-a,7\nCpus_allowed_list:\t" + std::to_string(cpus[0]) + "\n");
}

TEST_F(Launching, WorkersThatDoNotFitTogetherTakeTurnsAndMayHaveOptionsOfTheirOwn) {
  const Arguments turn = shell(
      "mkdir held && echo {worker}:$CUDA_VISIBLE_DEVICES:$0 >> turns && sleep 0.05 && rmdir held");
  finish("--gpu-list 3 -n 2" + oneCpu,
         turn + next +
             Arguments{"-n", "1", "--gpus", "0", "--wrap", "sh -c '\"$@\" wrapped' tool", "--"} +
             turn,
         0);
  EXPECT_EQ(file("turns"), "0:3:sh\n1:3:sh\n2::wrapped\n");
}

TEST_F(Launching, ALoneWorkerHasTheLaunchersInputOutputAndWordsUnchanged) {
  Feed feed;
  feed.write("a line\n");
  feed.close();
  Process process(words("run --quiet --") + shell("cat; echo \"$0\"") + Arguments{"$HOME; 'x'"},
                  feed.asInput());
  EXPECT_EQ(process.finish(), 0);
  EXPECT_EQ(process.output(), "a line\n$HOME; 'x'\n");
}

TEST_F(Launching, TheStatusIsThatOfTheFirstFailureOrElseOfAStop) {
  finish(oneCpu,
         shell("exit 143") + next + shell("exit 3") + next + shell("exit 4") + next +
             shell("touch last"),
         3);
  EXPECT_EQ(file("last"), "");
  finish("", shell("true") + next + shell("exit 143"), 143);
  finish("--stop-exit-code 99", shell("exit 143") + next + shell("exit 99"), 99);
  finish("", shell("kill -SEGV $$"), 128 + SIGSEGV);
  EXPECT_THAT(finish("", {"no-such-tool"}, 127), HasSubstr("there is no program 'no-such-tool'"));
  EXPECT_THAT(finish("--fail-fast --cpus 1", shell("exit 5") + next + shell("sleep 1000"), 5),
              HasSubstr("Worker 1 was "));
}

TEST_F(Launching, AStopReachesWholeTreesWaitsForThemAndStartsNoMore) {
  for (const auto& [number, name] : {std::pair{SIGTERM, "TERM"}, {SIGHUP, "HUP"}}) {
    task.scratch.write("saver", std::string("trap 'sleep 0.1; echo saved > out; exit' ") + name +
                                    "; sh -c 'echo ready; exec sleep 1000' & wait");
    std::filesystem::remove(task.scratch / "out");
    Process process = start(oneCpu, shell("setsid sh saver; true") + next + shell("echo second"));
    ASSERT_TRUE(process.await("ready"));
    process.signal(number);
    EXPECT_EQ(process.waitWithoutReading(), 128 + number);
    EXPECT_EQ(file("out"), "saved\n");
    EXPECT_TRUE(process.await("Worker 1 was never started"));
  }
}

TEST_F(Launching, AStopMissesNoProcessThatIsBornWhileTheTreeIsSignalled) {
  task.scratch.write("breeder",
                     "for i in $(seq 300); do sleep 1000 & [ $i = 9 ] && echo ready; done; wait");
  for (int round = 0; round < 20 && !HasFailure(); ++round) {
    Process process = start("--grace 20", shell("setsid sh breeder; true"));
    ASSERT_TRUE(process.await("ready"));
    process.signal(SIGTERM);
    EXPECT_EQ(process.finish(), 143) << process.output();
  }
}

TEST_F(Launching, WhatOutlastsTheGraceIsKilledAndThatIsNoStopEvenIfItsShellHasEnded) {
  for (const std::string first : {"trap '' TERM; ", ""}) {
    Process process = start(
        "--grace 0.1",
        shell(first +
              R"(setsid sh -c 'trap "" TERM; echo $$ > id; echo ready; exec sleep 1000' & wait)"));
    ASSERT_TRUE(process.await("ready"));
    process.signal(SIGTERM);
    EXPECT_EQ(process.finish(), 137);
    EXPECT_THAT(process.output(), HasSubstr("--grace had run out"));
    EXPECT_TRUE(isGone("id"));
  }
}

TEST_F(Launching, WhatAWorkerLeavesBehindIsEndedAndNamed) {
  EXPECT_THAT(
      finish("",
             shell("setsid sh -c 'echo $$ > id; sleep 1000; true' & until [ -s id ]; do :; done"),
             0),
      HasSubstr("left these behind, which were ended: sh"));
  EXPECT_TRUE(isGone("id"));
}

TEST_F(Launching, TrainersSaveOnSigusr1AndAfterSigusr2NoMoreStart) {
  Process process = start(oneCpu + " -n 2", Arguments{programPath("fermata")} +
                                                task.arguments("run", "--stop-exit-code 143"));
  ASSERT_TRUE(process.await("Ep. "));
  process.signal(SIGUSR1);
  ASSERT_TRUE(process.await("Saved update") && process.await("Ep. "));
  process.signal(SIGUSR2);
  EXPECT_EQ(process.finish(), 143);
  EXPECT_THAT(process.output(), HasSubstr("Worker 1 was never started"));
}

TEST_F(Launching, Sigusr1ForTheWholeTreeSparesAValidationScript) {
  const std::string script = task.scratch.write(
      "score", "#!/bin/sh\necho scoring >&2; until [ -e go ]; do sleep 0.01; done; echo 1");
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  const Arguments trainer =
      Arguments{programPath("fermata")} +
      task.arguments("run",
                     "--after 1u --valid-metrics valid-script --valid-script-path " + script);
  Process process = start("", trainer);
  ASSERT_TRUE(process.await("scoring"));
  process.signal(SIGUSR1);
  ASSERT_TRUE(process.await("Passed SIGUSR1 on to 1 process"));
  task.scratch.write("go", "");
  EXPECT_EQ(process.finish(), 0) << process.output();
}

TEST_F(Launching, BadOptionsStartNothing) {
  const std::map<std::string, std::string> errors{
      {"--cpus 5000", "--cpus 5000 can never be granted"},
      {"--gpu-list 0 --gpus 2", "--gpus 2 can never be granted, since the capacity is 1"},
      {"--cpu-list 3-1", "--cpu-list takes numbers and ranges"},
      {"--cpu-list 60000", "--cpu-list has CPU 60000"},
      {"--gpu-list 1,1", "--gpu-list has 1 twice"},
      {"-o no/{worker}", "--output is in 'no'"},
      {"--wrap 'env", "--wrap has a quote that is never closed"},
      {"-- true ::: --grace 1", "--grace is for all workers"},
      {"-- true ::: :::", "give a command to run"},
      {"true", "'true' belongs to no option"}};
  for (const auto& [options, error] : errors) {
    EXPECT_THAT(finish(options, shell("echo started"), 2),
                testing::AllOf(HasSubstr(error), testing::Not(HasSubstr("start"))));
  }
}

// The first process of a PID namespace receives only the signals that it catches, and adopts every
// orphan.
TEST_F(Launching, AsAContainersFirstProcessItReapsStrangersAndStopsItsTrainer) {
  const Arguments unshare = words(std::string("unshare --pid --fork --kill-child --mount-proc") +
                                  (::geteuid() != 0 ? " --map-root-user" : ""));
  if (Process probe("/usr/bin/env", unshare + Arguments{"true"}); probe.finish() != 0) {
    ASSERT_EQ(std::getenv("FERMATA_REQUIRE_NAMESPACES"), nullptr) << probe.output();
    GTEST_SKIP() << probe.output();
  }
  // The shell leaves the launcher a child that no worker has started, as `docker exec` does.
  const std::string stranger = "until [ -e \"$0/go\" ]; do sleep 0.01; done & exec \"$@\"";
  const std::string worker =
      "touch \"$0/go\"; while [ -e /proc/2 ]; do sleep 0.01; done; cat /proc/1/comm; exec \"$@\"";
  const std::string folder = task.scratch.path();
  Process process("/usr/bin/env", unshare + shell(stranger) +
                                      Arguments{folder, programPath("fermata"), "run", "--"} +
                                      shell(worker) + Arguments{folder, programPath("fermata")} +
                                      task.arguments("run"));
  ASSERT_TRUE(process.await("\nfermata\n") && process.await("Up. 3 "));
  ::kill(process.child(), SIGTERM);
  EXPECT_EQ(process.finish(), 143) << process.output();
  EXPECT_THAT(process.output(), HasSubstr("Stopped by SIGTERM with update"));

  const std::string end = "--after " + std::to_string(costsIn(process.output()).size() + 3);
  for (const char* run : {"run", "whole"}) EXPECT_EQ(Process(task.arguments(run, end)).finish(), 0);
  EXPECT_EQ(task.state("run"), task.state("whole"));
}

}  // namespace
}  // namespace fermata::test
