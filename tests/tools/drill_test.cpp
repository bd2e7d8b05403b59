#include <gmock/gmock.h>

#include <csignal>

#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

/// These tests drill a shell script that stands in for a trainer, and counts to 30. Each test
/// changes one part of the script. gallery_test.py has the trainers with realistic faults.
class ProgramDrill : public testing::Test {
 protected:
  struct Script {
    std::string onTerm = "trap 'exit 143' TERM";
    std::string resume = "n=$(cat count 2>/dev/null || echo 0)";
    std::string step = "sleep 0.01";
    std::string end = "echo $n > result";
    std::string start = ":";
  };

  Arguments arguments(const Script& script, const std::string& options) const {
    const std::string text = script.onTerm + "; cd \"$0\"; " + script.resume + "; " + script.start +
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
  EXPECT_THAT(
      drill({}, "", 0),
      ContainsRegex("followed by 30 saves of 'count'.*"
                    "12 SIGTERM and 0 SIGKILL, [1-9].*median 0.*worst .*0 beyond the grace "
                    "of 10 s.*Work lost +by a stop: median.*after SIGTERM: exited with 143.*"
                    "no process.*count is identical.*result is identical\n.*Passed"));
  EXPECT_THAT(drill({}, "--json --kill-share 1 --whole-tree --compare {dir}/result", 0),
              ContainsRegex(R"(\{"passed": true, "broken": \[\], .*"sigkills": 12, .*)"
                            R"("seconds_lost_by_kill": \{"median": .*)"
                            R"("identical": \{"result": true\}, "folder": null\})"));
  EXPECT_THAT(namesIn(scratch.path()), testing::IsEmpty());
}

TEST_F(ProgramDrill, ALongStartUpDoesNotUseUpTheSignalsAndOutputsMayLieInFolders) {
  const Script script{.onTerm = "sleep 0.6; trap 'exit 143' TERM",
                      .end = "mkdir -p in; echo $n > in/result"};
  EXPECT_THAT(drill(script, "-n 4 --whole-tree", 0),
              ContainsRegex("4 of them in mid-run.*in/result is identical"));
}

TEST_F(ProgramDrill, AResumeAsADifferentRunFailsAndIsKeptWithTheCommandThatRepeatsIt) {
  const Script script{.end = "echo \"it's $first\"; [ -e result ] || echo $first > result",
                      .start = "first=$n"};
  const std::string report = drill(script, "--seed 7", 1);
  EXPECT_THAT(
      report,
      ContainsRegex("count is identical.*result DIFFERS.*fermata-drill-.*FAILED +Exact: its "
                    "outputs differ.*After +SIGTERM to the process, in mid-run.*Last lines +it's "
                    ".*Usual cause The checkpoint lacks"));
  ASSERT_EQ(namesIn(scratch.path()).size(), 1U);
  EXPECT_THAT(namesIn(scratch / namesIn(scratch.path())[0]),
              testing::IsSupersetOf({"round-1", "round-1.log", "undisturbed"}));

  const std::string repeat = report.substr(report.find("fermata drill --dir"));
  std::string expected;
  for (const std::string& word : arguments(script, "-n 12 --kill-share 0 --seed 7"))
    expected += word + "|";
  EXPECT_EQ(
      Process("/bin/bash", {"-c", "fermata() { printf '%s|' \"$@\"; }; " + repeat}).outputAtExit(0),
      expected);
}

TEST_F(ProgramDrill, WhatUndisturbedRunsDifferInIsLeftOutUnlessNothingRemains) {
  const std::string weights = "echo $n.123456789012347 > result; ";
  EXPECT_THAT(drill({.end = weights + "date +%N > time; echo x >> starts.csv; echo x >> a.log"},
                    "-n 4 --ignore *.csv", 0),
              ContainsRegex("Left out +a.log: it is a log.*starts.csv: --ignore names it.*time: "
                            "two undisturbed runs differ in it"));
  EXPECT_THAT(drill({.end = "date +%N > result"}, "", 1),
              ContainsRegex("FAILED +Not repeatable: .*'result'"));
  EXPECT_THAT(drill({.end = weights + "date +%N > time"}, "--compare time result", 1),
              HasSubstr("Not repeatable"));
}

TEST_F(ProgramDrill, ATensorThatDiffersIsNamedAndOtherBytesAreNoFault) {
  const std::string samples = sourcePath("tests/samples/tensor-files");
  const auto copying = [&](const std::string& name) {
    return Script{.end = "[ $first = 0 ] && f=first || f=" + name + "; [ -e m.pt ] || cp '" +
                         samples + "'/$f.pt m.pt",
                  .start = "first=$n"};
  };
  EXPECT_THAT(drill(copying("same"), "-n 3", 0), HasSubstr("m.pt is identical, in 6 tensors"));
  EXPECT_THAT(drill(copying("other"), "-n 3", 1),
              HasSubstr("m.pt DIFFERS, first in the tensor 'model.output'"));
}

TEST_F(ProgramDrill, AWrongStatusFailsUnlessItIsAgreed) {
  EXPECT_THAT(drill({.onTerm = "trap 'exit 3' TERM"}, "", 1),
              HasSubstr("after SIGTERM it exited with 3"));
  drill({.onTerm = "trap 'exit 3' TERM"}, "--stop-status 3", 0);
  drill({.onTerm = ":"}, "--stop-status signal --whole-tree", 0);
}

TEST_F(ProgramDrill, ARestartThatHangsIsKilled) {
  EXPECT_THAT(drill({.start = "[ $n = 0 ] || [ $n = 30 ] || exec sleep 1000"},
                    "-n 1 --grace 0.2 --whole-tree", 1),
              HasSubstr("a restart hung"));
}

TEST_F(ProgramDrill, AJobMayResumeFromNamesAloneOrMakeItsFolderAgain) {
  drill({.resume = "n=0; while [ -e $((n + 1)).done ]; do n=$((n + 1)); done",
         .step = "sleep 0.01; : > $((n + 1)).done"},
        "--compare result", 0);
  EXPECT_THAT(
      drill({.onTerm =
                 "trap 'exit 143' TERM; [ -e \"$0/count\" ] || { rm -rf \"$0\"; mkdir \"$0\"; }"},
            "-n 4", 0),
      ContainsRegex("saves of 'count'"));
}

TEST_F(ProgramDrill, ItFailsIfNoSignalLandedInMidRun) {
  const Script script{
      .onTerm = "trap 'exit 143' TERM; [ -e \"$0/../../undisturbed-2\" ] || sleep 0.4",
      .resume = "n=30"};
  EXPECT_THAT(drill(script, "-n 1", 1), ContainsRegex("Not tested: no signal landed"));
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
