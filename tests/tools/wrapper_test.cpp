// These tests check that `fermata run` tells the truth about a training behind a wrapper.
#include <gmock/gmock.h>

#include <csignal>

#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::HasSubstr;

class BehindAWrapper : public testing::Test {
 protected:
  /// In `script`, "$@" is the command of `host`.
  Process start(const std::string& script, const Arguments& host,
                const std::string& options = "") const {
    return Process(words("run " + options + " --") + Arguments{"bash", "-c", script, "bash"} + host,
                   [this] { std::filesystem::current_path(task.scratch.path()); });
  }

  Arguments trainer(const std::string& options = "") const {
    return Arguments{programPath("fermata")} + task.arguments("run", options);
  }

  static Arguments example(const std::string& name) {
    return {programPath("examples/" + name), name, "1000000000000"};
  }

  static std::string stop(Process&& process, const std::string& progress, int status,
                          int signal = SIGTERM) {
    EXPECT_TRUE(process.await(progress)) << process.output();
    process.signal(signal);
    return process.outputAtExit(status);
  }

  ToyTask task{40};
  const std::string hides = R"("$@"; echo done)";
  /// This is what torchrun does.
  const std::string failsAtAStop = R"(trap 'wait; exit 1' TERM; "$@" & wait)";
};

TEST_F(BehindAWrapper, AStopThatSavesGives143ForEveryKindOfHost) {
  for (const std::string& script : {hides, failsAtAStop}) {
    stop(start(script, trainer()), "Ep. ", 143);
    for (const char* name : {"ten_lines", "fit_curve", "own_loop"})
      stop(start(script, example(name)), "Update ", 143);
  }
}

TEST_F(BehindAWrapper, AStopWhoseSaveFailsGives74ForEveryKindOfHost) {
  EXPECT_THAT(stop(start("ulimit -f 8; " + hides, trainer()), "Ep. ", 74),
              HasSubstr("and its training ended with 74"));
  for (const char* name : {"ten_lines", "fit_curve", "own_loop"})
    start("ulimit -f 0; " + hides, example(name)).outputAtExit(74);
}

TEST_F(BehindAWrapper, ATrainingThatDiesBeforeItsSaveGives74) {
  EXPECT_THAT(stop(start(hides, trainer("--sigterm exit-immediately")), "Ep. ", 74),
              HasSubstr("before its training was saved"));
  stop(start(R"(trap 'kill -KILL $!' USR2; "$@" --sigusr2 report & wait; wait; true)", trainer()),
       "Ep. ", 74, SIGUSR2);
  stop(start(R"(trap '' TERM; "$@")", trainer(), "--grace 0.1"), "Ep. ", 74);
}

TEST_F(BehindAWrapper, AStopOrAFailureOfTheTrainingsOwnIsNotHidden) {
  start(hides, trainer("--stop-file " + task.scratch.write("stop", "") + " --stop-exit-code 99"))
      .outputAtExit(99);
  start(hides, trainer("--no-such-option")).outputAtExit(2);
  start(R"("$1" run -- "$@"; echo done)", trainer("--no-such-option")).outputAtExit(2);
  start("unset FERMATA_OUTCOME_CHANNEL; " + hides, trainer("--no-such-option")).outputAtExit(0);
}

TEST_F(BehindAWrapper, TheLastAttemptCountsAndAfterAFinishedRunTheScriptDoes) {
  start(R"("$@" --no-such-option || (ulimit -f 8; "$@") || "$@")", trainer("--after 2u"))
      .outputAtExit(0);
  start(R"("$@"; exit 5)", trainer("--after 2u")).outputAtExit(5);
}

TEST_F(BehindAWrapper, AReportWithoutTheKeyIsIgnored) {
  start(R"(FERMATA_OUTCOME_CHANNEL="${FERMATA_OUTCOME_CHANNEL% *} guess"; )" + hides,
        trainer("--no-such-option"))
      .outputAtExit(0);
}

TEST_F(BehindAWrapper, Sigusr1SavesAndEndsNoWrapper) {
  for (const std::string& script :
       {hides, "trap 'echo cleaning' EXIT; " + hides, std::string(R"("$@" 2>&1 | cat)"),
        std::string(R"(trap 'kill -USR1 $!' USR1; "$@" & wait $!)")}) {
    Process process = start(script, trainer());
    ASSERT_TRUE(process.await("Ep. "));
    process.signal(SIGUSR1);
    ASSERT_TRUE(process.await("Saved update") && process.await("Ep. "));
    EXPECT_THAT(stop(std::move(process), "Ep. ", 143),
                HasSubstr("Stopping the workers by SIGTERM"));
  }
  Process idle = start("echo ready; sleep 1000; true", {});
  ASSERT_TRUE(idle.await("ready"));
  idle.signal(SIGUSR1);
  stop(std::move(idle), "No process handles SIGUSR1", 143);
}

TEST_F(BehindAWrapper, TorchrunGetsAGraceThatIsLongerThanItsOwn) {
  const std::string print = "echo \"<$TORCH_ELASTIC_SHUTDOWN_TIMEOUT>\"";
  EXPECT_THAT(start(print, {}, "--grace 2min").outputAtExit(0), HasSubstr("<120>"));
  EXPECT_THAT(start(print, {}).outputAtExit(0), HasSubstr("<>"));
}

}  // namespace
}  // namespace fermata::test
