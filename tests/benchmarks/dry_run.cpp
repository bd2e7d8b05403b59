// dry_run OPTIONS
// Prints the launches, traffic and memory of a step of training with those options. The GPU back
// end's own code makes its calls, to an emulated device that counts them and launches nothing.
#include <fmt/format.h>

#include <map>

#include "benchmarks/watched_steps.hpp"
#include "kernels/cuda/cost.hpp"
#include "support/emulation/machine.hpp"

int main(int count, char** arguments) try {
  using namespace fermata;
  emulation::reboot({.memory = std::int64_t{1} << 40, .dry = 1});
  emulation::Counts before;
  std::map<std::string, double> bytes;
  double allBytes = 0;
  double flops = 0;
  trainer::Devices devices;
  const test::StepTotals totals = test::watchSteps(
      {arguments + 1, arguments + count}, devices,
      {.onStart = [&](kernels::cuda::Gpu& /*gpu*/) { before = emulation::counts(); },
       .beforeLaunch =
           [&](const kernels::Operation& op) {
             const kernels::cuda::Cost cost = kernels::cuda::costOf(op);
             bytes[cost.family] += cost.bytes;
             allBytes += cost.bytes;
             flops += cost.flops;
           }});

  const auto perStep = [&](auto amount) { return static_cast<double>(amount) / totals.steps; };
  fmt::print("The mean of {} steps of {:.0f} target words\n", totals.steps, perStep(totals.words));
  fmt::print("Products: {:.1f}\n", perStep(emulation::counts().products - before.products));
  fmt::print("Other launches: {:.1f}\n", perStep(emulation::counts().launches - before.launches));
  fmt::print("Arithmetic: {:.2f} TFLOP\n", perStep(flops) / 1e12);
  fmt::print("Traffic outside products: {:.2f} GB\n", perStep(allBytes) / 1e9);
  for (const auto& [family, amount] : bytes) {
    if (amount > 0) fmt::print("  {}: {:.2f} GB\n", family, perStep(amount) / 1e9);
  }
  fmt::print("Memory for the largest batch: {:.2f} GiB\n", totals.activationMemory);
  fmt::print("Memory with the model and optimizer: {:.2f} GiB\n", totals.memory);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
