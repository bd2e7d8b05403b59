// These tests send the program real signals at random moments, on each back end.
#include <gmock/gmock.h>

#include <array>
#include <csignal>
#include <random>

#include "support/on_device.hpp"
#include "support/process.hpp"

namespace fermata::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Preemption : public OnDevice {
 protected:
  void TearDown() override { expectNoFallback(task.scratch.path()); }

  Process start(const std::string& folder, const std::string& options) const {
    return {GetParam().program, task.arguments(folder, device() + options)};
  }

  /// Starts the run several times, sends it `signal` at a random moment, and returns the joined
  /// logs. On the CPU, the number of threads varies between starts. The run has no end, so the
  /// signal comes in time however fast the device is.
  std::string interrupt(int signal, const std::string& options) {
    std::mt19937 random(signal);
    std::string log;
    for (int round = 0; round < 4 + 8 / stride(); ++round) {
      const std::string threads = " --cpu-threads " + std::to_string(1 + random() % 4);
      Process process = start("run", options + (onCpu() ? threads : ""));
      // Some signals come during start-up, and the others during an update or a save.
      process.await(std::array{"Fermata", "Training started", "Ep. ", "Saved"}[round % 4]);
      process.awaitWork(static_cast<double>(random() % 30) * 1e-3);
      process.signal(signal);
      EXPECT_EQ(process.finish(), signal == SIGKILL ? -SIGKILL : 128 + signal) << process.output();
      log += process.output();
    }
    return log;
  }

  /// Returns an option that ends the run ten updates after the last one in `log`.
  static std::string endAfter(const std::string& log) {
    const std::string label = " : Up. ";
    int last = 0;
    for (auto at = log.find(label); at != std::string::npos; at = log.find(label, at + 1)) {
      last = std::max(last, std::stoi(log.substr(at + label.size(), 12)));
    }
    return " --after " + std::to_string(last + 10);
  }

  std::string finish(const std::string& folder, const std::string& options) const {
    Process process = start(folder, options);
    EXPECT_EQ(process.finish(), 0) << process.output();
    return process.output();
  }

  ToyTask task{80};
};
FERMATA_IN_EACH_PRECISION(Preemption);

TEST_P(Preemption, SigtermsAtRandomMomentsLeaveTheSameBitsAndTheSameLog) {
  std::string options =
      "--dim-emb 64 --mini-batch 16 --save-freq 5 --disp-freq 2 --valid-freq 6 --early-stopping 0" +
      task.validation();
  std::string log = interrupt(SIGTERM, options);
  options += endAfter(log);
  log += finish("run", options);
  EXPECT_EQ(trainingLines(log), trainingLines(finish("whole", options)));
  EXPECT_EQ(task.state("run"), task.state("whole"));
  EXPECT_THAT(log, HasSubstr("] Training interrupted (via signal).\n"));

  const auto before = snapshot(task.scratch / "run");
  finish("run", options);
  EXPECT_EQ(snapshot(task.scratch / "run"), before);
}

TEST_P(Preemption, SigkillsAtRandomMomentsLeaveTheSameBits) {
  std::string options = "--save-freq 1";
  std::string log = interrupt(SIGKILL, options);
  options += endAfter(log);
  log += finish("run", options);
  finish("whole", options);
  EXPECT_EQ(task.state("run"), task.state("whole"));
  EXPECT_THAT(log, Not(HasSubstr("[warn]")));
  const auto generation = testing::MatchesRegex("[0-9]{8}");
  EXPECT_THAT(namesIn(task.model("run").string() + ".checkpoints"),
              testing::ElementsAre(generation, generation, "last-run.yml", "lock", "published.yml",
                                   "superseded.yml"));
}

TEST_P(Preemption, ADrillThroughEveryPhaseFindsNoBrokenPromise) {
  const std::string script =
      task.scratch.write("score.sh", "#!/bin/sh\nsleep 0.02\ncksum < \"$1\"\n");
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  const std::string drill = "drill -n " + std::to_string(60 / stride());
  const std::string options =
      "-m {dir}/model.npz -v {dir}/vocab.spm {dir}/vocab.spm --dim-vocabs 20 --overwrite false "
      "--save-freq 6u,20ms --valid-freq 6 --after " +
      std::to_string(onCpu() ? 48 : 12) + task.validation() +
      "--early-stopping 0 --valid-metrics chrf translation --valid-script-path " + script;
  Process process(words(drill) +
                  Arguments{"--dir", task.scratch.path(), "--", programPath(GetParam().program)} +
                  task.arguments("unused", device() + options));
  EXPECT_EQ(process.finish(), 0) << process.output();
  EXPECT_THAT(process.output(), HasSubstr("model.npz.optimizer.npz is identical"));
  EXPECT_THAT(process.output(), testing::Not(HasSubstr("Left out")));
  finish("probe", "--after 1u");  // The drill leaves no run that could show its precision.
}

}  // namespace
}  // namespace fermata::test
