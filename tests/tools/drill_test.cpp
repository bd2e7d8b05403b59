#include <gmock/gmock.h>

#include <csignal>

#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

/// These tests drill a shell script that stands in for a trainer, and counts to 30. Each test
/// breaks one part of the script.
class ProgramDrill : public testing::Test {
 protected:
  struct Script {
    std::string onTerm = "trap 'exit 143' TERM";
    std::string resume = "n=$(cat count 2>/dev/null || echo 0)";
    std::string step = "sleep 0.01";
    std::string end = "echo $n > result";
  };

  Arguments arguments(const Script& script, const std::string& options) const {
    const std::string text = script.onTerm + "; cd \"$0\"; " + script.resume +
                             "; while [ $n -lt 30 ]; do " + script.step +
                             "; n=$((n + 1)); echo $n > new; mv new count; done; " + script.end;
    return Arguments{"drill", "--dir", scratch.path()} + words(options) +
           Arguments{"--", "sh", "-c", text, "{dir}"};
  }

  std::string drill(const Script& script, const std::string& options, int status) const {
    return Process(arguments(script, "-n 12 --kill-share 0 " + options)).outputAtExit(status);
  }

  Scratch scratch;
};

TEST_F(ProgramDrill, ASafeCommandPassesAndLeavesNothing) {
  EXPECT_THAT(drill({}, "", 0),
              ContainsRegex("12 SIGTERM and 0 SIGKILL, [1-9].*median 0.*worst .*0 beyond the grace "
                            "of 10 s.*after SIGTERM: exited with 143.*no process.*count is "
                            "identical.*result is identical\n.*Passed"));
  EXPECT_THAT(drill({}, "--json --kill-share 1 --whole-tree --compare {dir}/result", 0),
              ContainsRegex(R"(\{"passed": true, "broken": \[\], .*"sigkills": 12, .*)"
                            R"("identical": \{"result": true\}, "folder": null\})"));
  EXPECT_THAT(namesIn(scratch.path()), testing::IsEmpty());
}

TEST_F(ProgramDrill, ALongStartUpDoesNotUseUpTheSignalsAndOutputsMayLieInFolders) {
  const Script script{.onTerm = "sleep 0.6; trap 'exit 143' TERM",
                      .step = "echo $n > begun; sleep 0.04",
                      .end = "mkdir -p in; echo $n > in/result"};
  EXPECT_THAT(drill(script, "-n 6 --whole-tree", 0), HasSubstr("in/result is identical"));
}

TEST_F(ProgramDrill, AResumeAsADifferentRunFailsAndIsKept) {
  EXPECT_THAT(
      drill({.end = "[ -e result ] || echo $$ > result"}, "", 1),
      ContainsRegex(
          "count is identical.*result DIFFERS.*fermata-drill-.*FAILED +its outputs differ"));
  ASSERT_EQ(namesIn(scratch.path()).size(), 1U);
  EXPECT_THAT(namesIn(scratch / namesIn(scratch.path())[0]),
              testing::IsSupersetOf({"round-1", "round-1.log", "undisturbed"}));
}

TEST_F(ProgramDrill, AWrongStatusFailsUnlessItIsAgreed) {
  EXPECT_THAT(drill({.onTerm = "trap 'exit 3' TERM"}, "", 1),
              HasSubstr("it exited with 3, and didn't exit with 143"));
  drill({.onTerm = "trap 'exit 3' TERM"}, "--stop-status 3", 0);
  EXPECT_THAT(drill({.onTerm = ":"}, "", 1), HasSubstr("it was killed by SIGTERM"));
  drill({.onTerm = ":"}, "--stop-status signal --whole-tree", 0);
  EXPECT_THAT(drill({.onTerm = "trap 'exit 0' TERM"}, "", 1),
              HasSubstr("exited with 0 after SIGTERM, although it wasn't finished"));
}

TEST_F(ProgramDrill, ASlowStopALeftoverAndARestartThatFailsAreEachNamed) {
  EXPECT_THAT(drill({.onTerm = "trap 'sleep 1000' TERM"}, "-n 2 --grace 0.1 --seed 3", 1),
              HasSubstr("didn't stop within the grace"));
  EXPECT_THAT(drill({.onTerm = "trap 'sleep 1000 & exit 143' TERM"}, "-n 2 --seed 3", 1),
              ContainsRegex("Left behind +sleep.*left processes behind after SIGTERM"));
  EXPECT_THAT(drill({.resume = "mkdir lock || exit 9; n=0"}, "", 1),
              HasSubstr("a restart exited with 9"));
}

TEST_F(ProgramDrill, ACommandThatIgnoresSigtermFailsEvenIfItEndsWithinTheGrace) {
  EXPECT_THAT(drill({.onTerm = "trap '' TERM"}, "-n 2", 1), HasSubstr("never obeyed a SIGTERM"));
}

TEST_F(ProgramDrill, ItFailsIfNoSignalLandedInMidRun) {
  EXPECT_THAT(drill({.resume = "sleep 0.4; n=30"}, "-n 1", 1),
              HasSubstr("no signal landed in mid-run"));
}

TEST_F(ProgramDrill, BadInputGivesStatus2) {
  for (const auto& [given, message] : std::map<std::string, std::string>{
           {"", "after '--'"},
           {"true {dir}", "after '--'"},
           {"-- true", "must name its output folder as {dir}"},
           {"--compare ../x -- true {dir}", "--compare takes paths within {dir}"},
           {"--grace soon -- true {dir}", "--grace has a bad value"},
           {"--dir /absent/folder -- true {dir}", "cannot make a folder in --dir"}}) {
    Process process(words("drill " + given));
    EXPECT_EQ(process.finish(), 2);
    EXPECT_THAT(process.output(), HasSubstr(message));
  }
  EXPECT_THAT(drill({.end = "exit 5"}, "", 2), HasSubstr("even undisturbed, 'sh' exited with 5"));
  EXPECT_THAT(drill({}, "--compare other", 2), HasSubstr("--compare names 'other'"));
}

TEST_F(ProgramDrill, AStopEndsTheDrillAndItsCommand) {
  Process process(arguments({.step = "sleep 1000"}, ""));
  ASSERT_TRUE(process.await("Running undisturbed"));
  process.signal(SIGINT);
  EXPECT_EQ(process.finish(), 130);
  EXPECT_THAT(namesIn(scratch.path()), testing::IsEmpty());
}

}  // namespace
}  // namespace fermata::test
