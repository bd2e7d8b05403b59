// These tests check which files the program's outputs may not overwrite, and what a failed write
// does.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::HasSubstr;

class ProgramOutputs : public testing::Test {
 protected:
  static std::string run(const Arguments& arguments, int status,
                         const std::function<void()>& prepare = {}) {
    return Process(arguments, prepare).outputAtExit(status);
  }

  Arguments decode(const std::string& more) const {
    return words("decode --quiet --cpu-threads 1 -b 1 -c " + model + ".decoder.yml " + more);
  }

  ToyTask task{40};
  std::string model = task.model("run");
};

TEST_F(ProgramOutputs, NoneMayNameAFileThatTheRunHasYetToMake) {
  const std::string built = task.scratch / "run/built.7.yml";
  const std::string config = task.scratch.write("config.yml", "seed: 1\n");
  const std::string common =
      task.validation() + "-c " + config + " -v " + built + " " + built + " ";
  for (const std::string& output :
       {"--valid-translation-output " + built,
        "--valid-translation-output " + (task.scratch / "run/built.{U}.yml"),
        "--valid-translation-output " + (task.scratch / "run/model.iter{U}.npz"),
        "--valid-log " + model + ".best-chrf.npz", "--log " + model + ".yml",
        "--log " + (task.scratch / "run/../run/model.npz"), "--log " + model + ".checkpoints/lock",
        "--log " + config, "-v " + model + ".yml " + built}) {
    EXPECT_THAT(run(task.arguments("run", common + output), 2), HasSubstr("would overwrite"));
    EXPECT_THAT(namesIn(task.scratch / "run"), testing::IsEmpty()) << output;
  }
  run(task.arguments("run", common + "--after 1u --log " + model + ".log"), 0);
}

TEST_F(ProgramOutputs, NoneMayReachAnotherRunsFilesOrTheCorpusOnStandardInput) {
  run(task.arguments("run", task.validation() + "--after 1u"), 0);
  const std::string corpus = task.scratch.write("pairs.tsv", "w1\tw2\n");
  std::filesystem::create_directory(task.scratch / "other");
  const auto before = snapshot(task.scratch.path());
  const std::string state = model + ".optimizer.npz";
  run(words("decode -c " + model + ".best-chrf.npz.decoder.yml -i " + corpus + " -o " + state), 2);
  run(task.arguments("other", "--log " + state), 2);
  run(words("run -o " + model + ".checkpoints/00000001/scheduler.yml -- true"), 2);
  const std::string vocabulary = task.scratch / "vocab.txt";
  run({"--tsv", "-v", vocabulary, vocabulary, "-m", task.model("other"), "--log", corpus}, 2, [&] {
    if (const int input = ::open(corpus.c_str(), O_RDONLY); input >= 0) ::dup2(input, STDIN_FILENO);
  });
  EXPECT_EQ(snapshot(task.scratch.path()), before);
}

TEST_F(ProgramOutputs, Status2FromDecodeLeavesTheOutputAndALaterFaultGives1) {
  run(task.arguments("run", "--after 1u"), 0);
  const std::string output = task.scratch.write("output", "an earlier translation\n");
  const std::string input = task.scratch.write("input", "w1\nw2\n\xFF\n");
  run(decode("-i " + input + " -o " + output), 2);
  EXPECT_EQ(slurp(output), "an earlier translation\n");
  EXPECT_THAT(run(decode("--mini-batch 1 --maxi-batch 1 -i " + input + " -o " + output), 1),
              testing::ContainsRegex("input:3: .*The output is incomplete"));
  run(decode("-i " + task.scratch.write("empty", "") + " -o " + output), 0);
  EXPECT_EQ(slurp(output), "");
}

TEST_F(ProgramOutputs, AClosedStandardOutputIsAFailure) {
  run(task.arguments("run", "--after 1u"), 0);
  const std::string input = task.scratch / "valid.src";
  for (const Arguments& command :
       {decode("-i " + input), words("vocab -i " + input), words("status " + model)}) {
    EXPECT_THAT(run(command, 1, [] { ::close(STDOUT_FILENO); }),
                HasSubstr("cannot write 'stdout'"));
  }
}

TEST_F(ProgramOutputs, ALogThatCannotBeWrittenIsToldOfOnceEvenIfQuiet) {
  for (const std::string option : {"--log", "--valid-log"}) {
    std::filesystem::remove_all(task.scratch / "run");
    EXPECT_THAT(
        run(task.arguments("run", task.validation() + "--after 2u --valid-freq 1 --quiet " +
                                      option + " /dev/full"),
            0),
        testing::MatchesRegex("[^\n]*cannot write " + option + " '/dev/full': No space[^\n]*\n"));
  }
}

TEST_F(ProgramOutputs, ABestModelThatCannotBeWrittenLeavesNoPart) {
  run(task.arguments("run", task.validation() + "--after 1u"), 74, [] {
    const rlimit limit{10'000, 10'000};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  });
  EXPECT_THAT(namesIn(task.scratch / "run"),
              testing::ElementsAre("model.npz.checkpoints", "model.npz.corpus"));
}

TEST_F(ProgramOutputs, OneWorkersStatus2IsTheLaunchersOnlyIfThereIsNoOther) {
  run({"run", "--", "sh", "-c", "exit 2"}, 2);
  run({"run", "--", "sh", "-c", "exit 2", ":::", "true"}, 1);
}

TEST_F(ProgramOutputs, AFinishedRunStaysSoWithAStopFileButNotOnceItIsTakenFurther) {
  const std::string stopFile = " --stop-file " + task.scratch.write("STOP", "");
  run(task.arguments("run", "--after 2u"), 0);
  run(task.arguments("run", "--after 2u" + stopFile), 0);
  run(task.arguments("run", "--after 3u" + stopFile), 143);
  EXPECT_THAT(run({"status", model}, 0), HasSubstr("is finished"));

  Process further(task.arguments("run", "--after 0"));
  ASSERT_TRUE(further.await("Up. 3 "));
  further.signal(SIGKILL);
  further.finish();
  EXPECT_THAT(run({"status", model}, 0), testing::ContainsRegex("is stopped: .*SIGKILL"));
  run(task.arguments("run", "--after 2u"), 0);
  EXPECT_THAT(run({"status", model}, 0), HasSubstr("is finished"));
}

TEST_F(ProgramOutputs, AFileOnStandardInputResumesExactlyAndIsReadOnce) {
  std::string text = "a heading that the shell has read\n";
  const auto start = static_cast<off_t>(text.size());
  for (int line = 0; line < 2400; ++line)
    text += "w" + std::to_string(line % 19) + "\tw" + std::to_string(line % 7) + "\n";
  const std::string file = task.scratch.write("pairs.tsv", text);
  const auto asInput = [&] {
    if (const int input = ::open(file.c_str(), O_RDONLY); input >= 0) ::dup2(input, STDIN_FILENO);
    ::lseek(STDIN_FILENO, start, SEEK_SET);
  };
  EXPECT_THAT(run(task.arguments("whole", "-t stdin"), 0, asInput),
              HasSubstr("Seen 2,400 samples"));
  {
    // The pipe is small, so the run can't end before its log is read.
    Process first(task.arguments("run", "-t stdin"), [&] {
      asInput();
      ::fcntl(STDERR_FILENO, F_SETPIPE_SZ, 4096);
    });
    ASSERT_TRUE(first.await("Up. 2 "));
    first.signal(SIGTERM);
    ASSERT_EQ(first.finish(), 143);
  }
  for (int again = 0; again < 2; ++again) run(task.arguments("run", "-t stdin"), 0, asInput);
  EXPECT_EQ(task.state("run"), task.state("whole"));

  overwrite(file, text.substr(0, start) + "w1\tw2\n");
  const std::string stopFile = task.scratch.write("STOP", "");
  EXPECT_THAT(run(task.arguments("run", "-t stdin --stop-file " + stopFile), 143, asInput),
              testing::Not(HasSubstr("Training started")));
  EXPECT_THAT(run(task.arguments("run", "-t stdin"), 0, asInput), HasSubstr("Up. 301 "));
}

}  // namespace
}  // namespace fermata::test
