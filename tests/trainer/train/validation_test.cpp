#include <gmock/gmock.h>
#include <sys/stat.h>

#include "support/in_process.hpp"

namespace fermata::trainer {
namespace {

using test::InProcess;
using testing::ElementsAre;
using testing::HasSubstr;
using test::operator+;

class Validating : public testing::Test {
 protected:
  /// Returns options that validate with a script, which prints the next of `scores` at each call.
  std::string scripted(const std::string& scores) {
    task.scratch.write("scores", scores);
    const std::string script =
        task.scratch.write("script",
                           "#!/bin/sh\ncd \"$(dirname \"$0\")\"; read -r first rest < scores; echo "
                           "$rest > scores; echo $first\n");
    ::chmod(script.c_str(), 0700);
    return task.validation() + "--valid-metrics valid-script --valid-freq 1 --valid-script-path " +
           script + " ";
  }

  Outcome run(const std::string& options) { return process.run(task.arguments("run", options)); }

  std::vector<std::string> scoreLines() const {
    std::vector<std::string> lines = test::trainingLines(process.log);
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with("[valid]"); });
    return lines;
  }

  double scoreOf(const std::string& metric) const {
    return std::stod(
        process.log.substr(process.log.rfind(" : " + metric + " : ") + metric.size() + 6));
  }

  test::ToyTask task{36};
  InProcess process;
};

TEST_F(Validating, ANaNOrAnEqualScoreStallsAndEnoughStallsEndTheRun) {
  EXPECT_TRUE(run(scripted("nan 2.5 2.5 none inf 9") + "--early-stopping 3").progress.finished);
  EXPECT_THAT(
      scoreLines(),
      ElementsAre("[valid] Ep. 1 : Up. 1 : valid-script : nan : stalled 1 times (last best: nan)",
                  "[valid] Ep. 1 : Up. 2 : valid-script : 2.5 : new best",
                  "[valid] Ep. 1 : Up. 3 : valid-script : 2.5 : stalled 1 times (last best: 2.5)",
                  "[valid] Ep. 1 : Up. 4 : valid-script : nan : stalled 2 times (last best: 2.5)",
                  "[valid] Ep. 1 : Up. 5 : valid-script : inf : stalled 3 times (last best: 2.5)"));
  InProcess().run(task.arguments("short", "--after 2u"));
  const std::string model = task.model("run");
  EXPECT_TRUE(test::slurp(model + ".best-valid-script.npz") == test::slurp(task.model("short")));
  EXPECT_TRUE(test::slurp(model + ".dev.npz") == test::slurp(model));
  EXPECT_THAT(test::slurp(model + ".best-valid-script.npz.decoder.yml"),
              HasSubstr("best-valid-script.npz\""));
}

TEST_F(Validating, EarlyStoppingGoesByTheFirstMetricOrAllOrAny) {
  const auto endOf = [&](const char* rule) {
    return InProcess()
        .run(task.arguments(rule,
                            scripted("5 4 3 2 1 0") +
                                "--valid-metrics perplexity valid-script --lr-warmup 0 -l 0.001 "
                                "--early-stopping 2 --after 5u --early-stopping-on " +
                                rule))
        .progress.updates;
  };
  EXPECT_EQ(endOf("first"), 5U);
  EXPECT_EQ(endOf("all"), 5U);
  EXPECT_EQ(endOf("any"), 3U);
}

TEST_F(Validating, AResetActsOnceHoweverOftenItsCommandIsRepeated) {
  const std::string options = scripted("5 4 3 2 1 0 -1 -2 -3") + "--early-stopping 2 ";
  EXPECT_EQ(run(options).progress.updates, 3U);
  EXPECT_EQ(run(options).progress.updates, 3U);
  process.onLaunch = test::stopBefore<kernels::Embed>(4);
  EXPECT_EQ(run(options + "--valid-reset-stalled").progress.updates, 4U);
  process.onLaunch = {};
  EXPECT_EQ(run(options + "--valid-reset-stalled").progress.updates, 5U);
  EXPECT_EQ(run(options + "--valid-reset-stalled").progress.updates, 5U);
  EXPECT_EQ(run(options + "--valid-reset-all").progress.updates, 8U);
  EXPECT_THAT(process.log, HasSubstr("Up. 6 : valid-script : 0 : new best"));
}

TEST_F(Validating, AnotherValidationSetIsWarnedOf) {
  run(task.validation() + "--after 1u");
  run(task.validation() + "--after 2u");
  EXPECT_THAT(process.log, testing::Not(HasSubstr("has changed")));
  run(task.validation() + "--after 3u --valid-sets " + (task.scratch / "src.txt") + " " +
      (task.scratch / "trg.txt"));
  EXPECT_THAT(process.log,
              HasSubstr("trg.txt' has changed, but new scores are compared with the old"));
}

TEST_F(Validating, RunningOutOfMemoryInItLosesNoUpdate) {
  process.onLaunch = [](const kernels::Operation& op, StopSource& /*stop*/) {
    if (std::holds_alternative<kernels::TopK>(op)) throw std::bad_alloc();
  };
  EXPECT_THAT(test::messageOf<Halted>([&] { run(task.validation() + "--valid-freq 3"); }),
              HasSubstr("--valid-mini-batch or --beam-size. Update 3 is saved"));
}

TEST_F(Validating, AScriptThatFailsCostsNoUpdateAndNoStall) {
  const auto arguments = task.arguments("run", scripted("7") + "--after 1u");
  EXPECT_THAT(test::messageOf<Halted>([&] {
                process.run(arguments + test::Arguments{"--valid-script-path", "exit 3;"});
              }),
              HasSubstr("exited with 3. Update 1 is saved"));
  process.run(arguments);
  EXPECT_THAT(scoreLines(), ElementsAre(HasSubstr("Up. 1 : valid-script : 7 : new best")));
}

TEST_F(Validating, AScriptGetsItsArgumentsAsTextAndThenTheTranslations) {
  const std::string hostile = "a b; $(touch x) \"'";
  task.scratch.write("script", "printf %s \"$1\" > \"$0.seen\"; wc -l < \"$2\"\n");
  process.run(task.arguments("run", task.validation() + "--valid-metrics translation --after 7u") +
              test::Arguments{"--valid-script-path", "sh " + (task.scratch / "script"),
                              "--valid-script-args", hostile, "--valid-translation-output",
                              task.scratch / "out {E}.{U}.{B} {x}"});
  EXPECT_EQ(test::slurp(task.scratch / "script.seen"), hostile);
  const std::string sources = test::slurp(task.scratch / "valid.src");
  EXPECT_EQ(scoreOf("translation"), std::count(sources.begin(), sources.end(), '\n'));
  EXPECT_TRUE(std::filesystem::exists(task.scratch / "out 2.7.2 {x}"));
}

TEST_F(Validating, TheCostsAreOneSumAndValidatingChangesNoWeight) {
  run(task.validation() +
      "--valid-metrics ce-sum cross-entropy ce-mean-words perplexity bleu --valid-freq 2 --after "
      "5u");
  const std::string targets = test::slurp(task.scratch / "valid.trg");
  const auto sentences = std::count(targets.begin(), targets.end(), '\n');
  EXPECT_NEAR(scoreOf("ce-sum") / scoreOf("cross-entropy"), sentences, 1e-3);
  EXPECT_NEAR(scoreOf("ce-sum") / scoreOf("ce-mean-words"), test::words(targets).size() + sentences,
              1e-3);
  EXPECT_NEAR(std::log(scoreOf("perplexity")), scoreOf("ce-mean-words"), 1e-4);
  InProcess().run(task.arguments("plain", "--after 5u"));
  EXPECT_TRUE(test::slurp(task.model("run").string() + ".optimizer.npz") ==
              test::slurp(task.model("plain").string() + ".optimizer.npz"));
}

TEST_F(Validating, AValidationLongerThanAnySlotStillEndsWithTheSameScores) {
  const std::string options = task.validation() + "--valid-mini-batch 1 --after 1u";
  InProcess whole;
  whole.run(task.arguments("whole", options));
  int slots = 0;
  do {
    EXPECT_THAT(scoreLines(), testing::IsEmpty());
    // Each start gets just far enough for one update or one translation.
    process.onLaunch = test::stopBefore<kernels::Embed>(7);
  } while (!run(options).progress.finished && ++slots < 40);
  EXPECT_GT(slots, 5);
  EXPECT_EQ(test::trainingLines(process.log), test::trainingLines(whole.log));
  EXPECT_EQ(task.state("run"), task.state("whole"));
}

TEST_F(Validating, ARunDoesNotFinishOnAScriptThatGivesNoScoreAndGoesOnOnceItDoes) {
  for (const auto& [scores, end] : {std::pair{"2026-12-31 nan 31,2", "--early-stopping 3"},
                                    {"none none none", "--after 3u"},
                                    {"1 none none", "--early-stopping 2"}}) {
    std::filesystem::remove_all(task.scratch / "run");
    EXPECT_THAT(
        test::messageOf<Halted>([&, scores = scores, end = end] { run(scripted(scores) + end); }),
        testing::ContainsRegex("gives no score.*Update 3 is saved"));
    EXPECT_TRUE(run(scripted("5") + end + " --after 3u").progress.finished);
    EXPECT_THAT(scoreLines().back(), HasSubstr("Up. 3 : valid-script : 5 : new best"));
  }
}

TEST_F(Validating, HoweverALineForTheShellEndsItsArgumentsAreNeverRun) {
  const std::string proof = task.scratch / "ran";
  const auto withLine = [&](const std::string& line) {
    process.run(
        task.arguments("run", "--after 1u --valid-metrics valid-script") +
        test::Arguments{"--valid-script-path", line, "--valid-script-args", "touch", proof});
  };
  for (const char* ending : {"\n", " ;", ";\r\n\n", " a=b", " '#'", " \\;"}) {
    std::filesystem::remove_all(task.scratch / "run");
    withLine(std::string("sh -c 'echo 7' sh") + ending);
    EXPECT_EQ(scoreOf("valid-script"), 7) << ending;
  }
  for (const char* ending : {" &", " &&", " |", "; X=1", "\nX=1", " # why", "\n# why", ";;", "\n;"})
    EXPECT_THROW(withLine(std::string("echo 7") + ending), InputError) << ending;
  EXPECT_FALSE(std::filesystem::exists(proof));
}

}  // namespace
}  // namespace fermata::trainer
