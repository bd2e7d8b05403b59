// What a real GPU and an emulated one must both do, beyond the suite of every back end.
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/in_process.hpp"

namespace fermata::trainer {
namespace {

class GpuTraining : public test::OnDevice {
 protected:
  /// Trains on to update `end`, and returns the costs of this run.
  std::vector<double> train(const std::string& folder, int end, const std::string& options) {
    process.log.clear();
    process.run(task.arguments(folder, options + " --after " + std::to_string(end)));
    return test::costsIn(process.log);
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

TEST_P(GpuTraining, Fp16SaysWhatItDoesStaysCloseAndResumesExactly) {
  const std::vector<double> expected = train("float32", 6, device());
  EXPECT_THAT(train("whole", 6, device() + "--fp16"),
              testing::Pointwise(testing::DoubleNear(2e-2), expected));
  EXPECT_THAT(process.log, testing::ContainsRegex("--fp16: .* tensor cores.* stay float32"));
  for (const int end : {2, 6}) train("parts", end, device() + "--fp16");
  EXPECT_EQ(task.state("parts"), task.state("whole"));
}

}  // namespace
}  // namespace fermata::trainer
