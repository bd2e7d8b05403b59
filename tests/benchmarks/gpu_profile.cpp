// gpu_profile OPTIONS
// Trains with those options, and prints the time of a step by family of kernels, and its memory. An
// operation's time lasts until the next one starts, so it includes any wait for the host.
#include <fmt/format.h>

#include <map>
#include <vector>

#include "benchmarks/watched_steps.hpp"
#include "kernels/cuda/cost.hpp"

namespace fermata::kernels::cuda {
namespace {

struct Family {
  double calls = 0, milliseconds = 0, bytes = 0, flops = 0;
};

class Profiler {
 public:
  void start(Gpu& gpu) { gpu_ = &gpu; }

  void note(const Operation& op) {
    costs_.push_back(costOf(op));
    events_.emplace_back(gpu_->device(), Event::Timing::On).record(gpu_->stream().get());
  }

  /// The first steps load kernels and grow the memory, and don't count.
  void endStep() {
    Event& last = events_.emplace_back(gpu_->device(), Event::Timing::On);
    last.record(gpu_->stream().get());
    last.wait();
    for (std::size_t i = 0; steps_ >= kWarmUps && i < costs_.size(); ++i) {
      float milliseconds = 0;
      gpu_->device().check(
          cudaEventElapsedTime(&milliseconds, events_[i].get(), events_[i + 1].get()),
          "being timed");
      Family& family = families_[costs_[i].family];
      family = {family.calls + 1, family.milliseconds + milliseconds,
                family.bytes + costs_[i].bytes, family.flops + costs_[i].flops};
    }
    ++steps_;
    costs_.clear();
    events_.clear();
  }

  void print() const {
    const double steps = steps_ - kWarmUps;
    double all = 0;
    fmt::print("| Family | Operations | ms | GB/s | TFLOP/s |\n|---|---|---|---|---|\n");
    for (const auto& [name, f] : families_) {
      fmt::print("| {} | {:.0f} | {:.3f} | {:.0f} | {:.0f} |\n", name, f.calls / steps,
                 f.milliseconds / steps, f.bytes / f.milliseconds / 1e6,
                 f.flops / f.milliseconds / 1e9);
      all += f.milliseconds / steps;
    }
    fmt::print("| All | | {:.3f} | | |\n", all);
  }

 private:
  static constexpr int kWarmUps = 5;

  Gpu* gpu_ = nullptr;
  int steps_ = 0;
  std::vector<Cost> costs_;
  std::vector<Event> events_;
  std::map<std::string, Family> families_;
};

}  // namespace
}  // namespace fermata::kernels::cuda

int main(int count, char** arguments) try {
  using namespace fermata;
  trainer::Devices devices;
  kernels::cuda::Profiler profiler;
  const test::StepTotals totals = test::watchSteps(
      {arguments + 1, arguments + count}, devices,
      {[&](kernels::cuda::Gpu& gpu) { profiler.start(gpu); },
       [&](const kernels::Operation& op) { profiler.note(op); }, [&] { profiler.endStep(); }});
  profiler.print();
  fmt::print("Memory with the model and optimizer: {:.2f} GiB\n", totals.memory);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
