// A small network that learns a sine, and hands its step to the scheduler.
// Usage: fit_curve CHECKPOINT_FOLDER UPDATES
#include <array>
#include <cmath>
#include <fermata/fermata.hpp>
#include <iostream>
#include <random>
#include <sstream>

using Batch = std::array<double, 32>;

// A batch depends on its place alone, so a resume meets the same ones.
Batch makeBatch(std::uint64_t epoch, std::size_t index) {
  std::mt19937_64 random(epoch << 32 | index);
  Batch points;
  for (double& x : points) x = std::uniform_real_distribution(-3.0, 3.0)(random);
  return points;
}

class Curve final : public fermata::Job<Batch> {
 public:
  Curve() {
    std::mt19937 random(1);
    for (Neuron& neuron : state_.weights) {
      for (double& weight : neuron) weight = std::uniform_real_distribution(-1.0, 1.0)(random);
    }
  }

  // Writes nothing that is saved, so a stop can drop it at any point.
  fermata::BatchSize compute(const Batch& batch, const fermata::Step& /*step*/,
                             const fermata::StopToken& stop) override {
    gradient_ = {};
    loss_ = 0;
    for (const double x : batch) {
      stop.throwIfStopped();
      double error = -std::sin(x);
      for (const auto& [in, bias, out] : state_.weights) error += out * std::tanh(in * x + bias);
      loss_ += error * error / kPoints;
      for (std::size_t n = 0; n < gradient_.size(); ++n) {
        const auto& [in, bias, out] = state_.weights[n];
        const double hidden = std::tanh(in * x + bias);
        const double back = error * out * (1 - hidden * hidden);
        gradient_[n] = {gradient_[n][0] + back * x, gradient_[n][1] + back,
                        gradient_[n][2] + error * hidden};
      }
    }
    return {.samples = batch.size()};
  }

  void apply(const fermata::Step& step) override {
    for (std::size_t n = 0; n < gradient_.size(); ++n) {
      for (std::size_t i = 0; i < gradient_[n].size(); ++i) {
        state_.momentum[n][i] = 0.9 * state_.momentum[n][i] + gradient_[n][i] / kPoints;
        state_.weights[n][i] -= step.learningRate * state_.momentum[n][i];
      }
    }
  }

  void report(const fermata::Progress& progress) override {
    std::cout << "Update " << progress.updates << ": loss " << loss_ << '\n' << std::flush;
  }

  void save(fermata::Draft& draft, const fermata::SaveRequest& /*request*/) override {
    draft.write("state", std::as_bytes(std::span(&state_, 1)));
  }

  void load(const fermata::Generation& saved) {
    saved.readInto("state", std::as_writable_bytes(std::span(&state_, 1)));
  }

 private:
  static constexpr double kPoints = std::tuple_size_v<Batch>;
  using Neuron = std::array<double, 3>;  // The weight in, the bias, and the weight out.
  using Layer = std::array<Neuron, 16>;

  struct {
    Layer weights{}, momentum{};
  } state_;
  Layer gradient_{};
  double loss_ = 0;
};

void logLine(fermata::LogLevel /*level*/, std::string_view line) { std::cerr << line << '\n'; }

int train(const fermata::Path& folder, std::uint64_t updates) {
  const fermata::SignalHandlers handlers;
  fermata::StopSource stop;
  fermata::CheckpointStore store(folder, stop.token(), {.log = logLine});
  Curve curve;
  const std::optional<fermata::Generation> saved = store.latest();
  if (saved) curve.load(*saved);
  const fermata::Schedule schedule{.endAfter = {{updates}},
                                   .reportEvery = {100},
                                   .saveEvery = {1000},
                                   .learningRate = {.base = 0.01, .warmup = {100}}};
  return fermata::Scheduler(schedule, store, stop, logLine)
      .run(curve, fermata::indexedBatches(250, makeBatch), fermata::savedProgress(saved))
      .exitStatus();
}

int main(int argc, char** argv) try {
  std::int64_t updates = 0;
  if (argc != 3 || !(std::istringstream(argv[2]) >> updates) || updates < 1)
    throw fermata::InputError("usage: fit_curve CHECKPOINT_FOLDER UPDATES");
  return train(argv[1], updates);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return fermata::exitStatusFor(error);
}
