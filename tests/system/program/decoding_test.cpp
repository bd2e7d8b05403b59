// These tests stop and kill `decode` and `score`, and check what they print beside a translation.

#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "support/compressed_text.hpp"
#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::HasSubstr;

class ProgramDecoding : public testing::Test {
 protected:
  ProgramDecoding() {
    Process(task.arguments("a", "--after 60u")).outputAtExit(0);
    Process(task.arguments("b", task.student() + "--after 20u")).outputAtExit(0);
  }

  Arguments command(const std::string& start, const std::string& output) const {
    const std::string vocabulary = task.scratch / "vocab.txt";
    return words(start + " -v " + vocabulary + " " + vocabulary +
                 " --cpu-threads 1 --mini-batch 4 "
                 "--maxi-batch 20 -o " +
                 (task.scratch / output));
  }
  std::string decode(const std::string& more) const {
    return "decode -m " + model + " -b 3 -i " + sources + " " + more;
  }
  std::string score(const std::string& more) const {
    return "score -m " + model + " -t " + sources + " " + (task.scratch / "trg.txt") + " " + more;
  }

  /// Sends a signal as soon as the process has finished a batch. Returns its exit status.
  int interrupt(const Arguments& arguments, const std::string& output, int signal) const {
    const auto sizeOfWork = [&] {
      std::error_code absent;
      const Path folder = task.scratch.path() / ("." + output + ".fermata");
      return std::pair(std::filesystem::file_size(folder / "output", absent),
                       std::filesystem::file_size(folder / "window", absent));
    };
    auto before = sizeOfWork();
    Process process(arguments);
    for (int changes = 0; changes < 2 && process.running();) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      const auto now = sizeOfWork();
      changes += now != std::exchange(before, now) && now.second + 1 > 1 ? 1 : 0;
    }
    process.signal(signal);
    return process.finish();
  }

  void expectSameBytesAfterStops(const std::string& start, const std::string& name,
                                 int stops) const {
    Process(command(start, "whole" + name)).outputAtExit(0);
    const std::string output = task.scratch.write(name, "the user's old file");
    const Arguments again = command(start, name);
    for (int stop = 0; stop < stops; ++stop) {
      ASSERT_EQ(interrupt(again, name, SIGTERM), 143) << stop;
      if (stop % 5 == 1) {
        ASSERT_EQ(interrupt(again, name, SIGKILL), -SIGKILL);
        ASSERT_TRUE(std::filesystem::exists(task.scratch / ("." + name + ".fermata/progress.yml")));
      }
      ASSERT_EQ(slurp(output), "the user's old file");
    }
    EXPECT_THAT(Process(again).outputAtExit(0), HasSubstr("Resuming after line"));
    EXPECT_TRUE(slurp(output) == slurp(task.scratch / ("whole" + name)));
    EXPECT_THAT(Process(again).outputAtExit(0), HasSubstr("is complete already"));
  }

  ToyTask task{20'000};
  std::string model = task.model("a");
  std::string sources = task.scratch / "src.txt";
};

TEST_F(ProgramDecoding, TwentyStopsLeaveTheSameBytes) {
  sources = task.scratch.write("src.gz", gzip(slurp(sources)));
  expectSameBytesAfterStops(decode("--n-best"), "out.gz", 20);
}

TEST_F(ProgramDecoding, TwentyStopsOfAnEnsembleLeaveTheSameBytes) {
  expectSameBytesAfterStops(
      decode("-b 2 --word-scores -m " + model + " " + (task.scratch / "b/model.npz")), "out", 20);
}

TEST_F(ProgramDecoding, TwentyStopsOfSamplingLeaveTheSameBytes) {
  expectSameBytesAfterStops(decode("--output-sampling --seed 5 --n-best --alignment"), "out", 20);
  Process(command(decode("--output-sampling --seed 6 --n-best --alignment"), "out"))
      .outputAtExit(0);
  EXPECT_FALSE(slurp(task.scratch / "out") == slurp(task.scratch / "wholeout"));
}

TEST_F(ProgramDecoding, ScoresAndTheirSummarySurviveStops) {
  expectSameBytesAfterStops(score("--mini-batch 1"), "scores", 2);
  expectSameBytesAfterStops(score("--summary ce-sum"), "sum", 2);
  double cost = 0;
  for (const std::string& each : words(slurp(task.scratch / "scores"))) cost -= std::stod(each);
  EXPECT_NEAR(std::stod(slurp(task.scratch / "sum")) / cost, 1, 1e-6);
}

TEST_F(ProgramDecoding, WorkGoesOnOnlyIfTheLinesThatWereDoneAreTheSame) {
  const Arguments arguments = command(decode("-b 1 --max-length 12"), "out");
  const std::string text = slurp(sources).substr(0, slurp(sources).find('\n', 9000) + 1);
  const auto run = [&](const std::string& input, int status) {
    overwrite(sources, input);
    return Process(arguments).outputAtExit(status);
  };
  const std::string tooLong = "w1 w1 w1 w1 w1 w1 w1 w1 w1 w1 w1 w1\n";
  EXPECT_THAT(run(text + tooLong, 1), HasSubstr("The output is incomplete"));
  EXPECT_FALSE(std::filesystem::exists(task.scratch / "out"));
  EXPECT_THAT(run("w2 " + text + tooLong, 1), HasSubstr("so it starts again"));
  EXPECT_THAT(run("w2 " + text, 0), HasSubstr("Resuming after line"));
  const std::string first = slurp(task.scratch / "out");
  EXPECT_THAT(run("w2 " + text, 0), HasSubstr("is complete already")) << "only its time is new";
  run("w2 " + text + "w3\n", 0);
  EXPECT_EQ(std::ranges::count(slurp(task.scratch / "out"), '\n'),
            std::ranges::count(first, '\n') + 1);
  overwrite(task.scratch / "out", "edited");
  run("w2 " + text, 0);
  EXPECT_EQ(slurp(task.scratch / "out"), first);
}

TEST_F(ProgramDecoding, ASecondProcessOnTheSameOutputIsRefused) {
  Process first(command(decode("-b 12"), "out"));
  ASSERT_TRUE(first.await("Using the CPU"));
  first.signal(SIGSTOP);
  EXPECT_THAT(Process(command(decode(""), "out")).outputAtExit(1),
              HasSubstr("another process is writing"));
}

}  // namespace
}  // namespace fermata::test
