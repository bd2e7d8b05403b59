// These tests check training that is specific to GPUs, on both real and emulated ones.
#include <gmock/gmock.h>

#include "support/in_process.hpp"
#include "support/on_device.hpp"

namespace fermata::trainer {
namespace {

class GpuTraining : public test::OnDevice {
 protected:
  /// Continues training up to update `end`, and returns the costs that this logs.
  std::vector<double> train(const std::string& folder, int end, const std::string& options) {
    process.log.clear();
    process.run(task.arguments(folder, options + " --after " + std::to_string(end)));
    return test::costsIn(process.log);
  }

  /// Returns the numbers of sentences and labels so far, after each update.
  static std::vector<std::string> sizesIn(const std::string& log) {
    std::vector<std::string> sizes;
    for (const std::string& line : test::trainingLines(log)) {
      const std::size_t labels = line.find(" * ");
      if (labels != std::string::npos)
        sizes.push_back(line.substr(0, line.find("Cost")) +
                        line.substr(labels, line.find("gNorm") - labels));
    }
    return sizes;
  }

  test::ToyTask task{36};
  test::InProcess process;
};
FERMATA_ON_EACH_DEVICE(GpuTraining);

TEST_P(GpuTraining, ACheckpointMovesFromTheCpuToTheGpuAndBack) {
  const std::vector<double> expected = train("cpu", 9, "");
  std::vector<double> costs = train("moved", 3, "");
  for (const double cost : train("moved", 6, device())) costs.push_back(cost);
  EXPECT_THAT(process.log, testing::ContainsRegex("Using GPU 0.*but was 'CPU[^']*', so the run"));
  for (const double cost : train("moved", 9, "")) costs.push_back(cost);
  EXPECT_THAT(process.log, testing::ContainsRegex("The device is 'CPU[^']*' but was"));
  EXPECT_THAT(costs, testing::Pointwise(testing::DoubleNear(1e-4), expected));
}

TEST_P(GpuTraining, AModelThatBfloat16CannotTakeRoundsOnlyItsProductsAndSaysWhy) {
  const std::vector<double> expected = train("float32", 6, device());
  EXPECT_THAT(process.log, testing::Not(testing::HasSubstr("--fp16")));
  EXPECT_THAT(train("whole", 6, device() + "--fp16"),
              testing::Pointwise(testing::DoubleNear(2e-2), expected));
  EXPECT_THAT(process.log, testing::ContainsRegex(
                               "--fp16: .*heads of width 32, 64 or 128, not 8.* stay float32"));
  for (const int end : {2, 6}) train("parts", end, device() + "--fp16");
  EXPECT_EQ(task.state("parts"), task.state("whole"));
}

class Bfloat16Training : public GpuTraining {};
FERMATA_IN_BFLOAT16(Bfloat16Training);

TEST_P(Bfloat16Training, ACheckpointMovesBetweenPrecisionsAndDevicesWithTheSameBatches) {
  const std::string fit = " --mini-batch-fit -w 1 --mini-batch 40 --transformer-dim-ffn 1024 ";
  const std::string cpu = precision() + fit;
  const std::vector<double> expected = train("cpu", 8, cpu);
  const std::vector<std::string> batches = sizesIn(process.log);

  std::vector<double> costs;
  std::string log;
  int end = 0;
  for (const std::string& options :
       {device() + fit, cpu, device() + fit + "--fp16 false --precision bfloat16",
        device() + fit + "--fp16 false --precision float32"}) {
    for (const double cost : train("moved", end += 2, options)) costs.push_back(cost);
    log += process.log;
  }
  EXPECT_THAT(costs, testing::Pointwise(testing::DoubleNear(2e-2), expected));
  EXPECT_EQ(sizesIn(log), batches);
  EXPECT_THAT(log,
              testing::ContainsRegex("are bfloat16.*but was '[^']*, in bfloat16'.*are bfloat16.*"
                                     "--fp16 would use bfloat16.*but was '[^']*, in bfloat16'"));
}

TEST_P(Bfloat16Training, AnUpdateThatIsNotFiniteNeverReachesTheWeights) {
  const std::string options = device() + "--learn-rate 1e30 --lr-warmup 0 --save-freq 1";
  train("run", 1, options);
  const Path tensors = task.model("run").string() + ".optimizer.npz";
  const std::string saved = test::slurp(tensors);
  process.onLaunch = [](const kernels::Operation& op, StopSource& /*stop*/) {
    EXPECT_FALSE(std::holds_alternative<kernels::Adam>(op));
  };
  EXPECT_THAT([&] { train("run", 30, options); }, testing::ThrowsMessage<std::runtime_error>(
                                                      testing::HasSubstr("finite at update 12")));
  EXPECT_TRUE(test::slurp(tensors) == saved);
  expectNoFallback(task.scratch.path());
}

}  // namespace
}  // namespace fermata::trainer
