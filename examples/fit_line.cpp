// Fits a line to points, safely under preemption. Usage: fit_line CHECKPOINT_FOLDER
#include <array>
#include <cstdio>
#include <fermata/fermata.hpp>

using Point = std::array<double, 2>;

struct Line final : fermata::Job<Point> {
  // Reads the state and writes only gradients, so a stop can drop it.
  fermata::BatchSize compute(const Point& point, const fermata::Step& /*step*/,
                             const fermata::StopToken& /*stop*/) override {
    const double error = weights[0] * point[0] + weights[1] - point[1];
    gradient = {error * point[0], error};
    return {.samples = 1, .labels = 1};
  }

  void apply(const fermata::Step& step) override {
    for (const int i : {0, 1}) weights[i] -= step.learningRate * gradient[i];
  }

  void save(fermata::Draft& draft, const fermata::SaveRequest& /*request*/) override {
    draft.write("weights", [&](auto& sink) { sink.append(std::as_bytes(std::span(weights))); });
  }

  std::array<double, 2> weights{}, gradient{};
};

// Each epoch is one window of 100 batches.
std::optional<fermata::Window<Point>> points(std::uint64_t /*epoch*/, std::uint64_t window,
                                             const fermata::StopToken& /*stop*/) {
  if (window > 0) return std::nullopt;
  return fermata::Window<Point>{100, [](std::size_t batch, const fermata::StopToken& /*stop*/) {
                                  const double x = static_cast<double>(batch) / 100;
                                  return Point{x, 3 * x + 2};
                                }};
}

int main(int argc, char** argv) try {
  if (argc != 2) throw fermata::InputError("usage: fit_line CHECKPOINT_FOLDER");
  const fermata::SignalHandlers handlers;
  fermata::StopSource stop;
  fermata::CheckpointStore store(argv[1], stop.token());

  Line line;
  std::optional<fermata::Progress> resumed;
  if (const auto latest = store.latest(stop.token())) {
    const auto file = store.fileSystem().open(latest->directory / "weights");
    file->readAt(0, std::as_writable_bytes(std::span(line.weights)));
    resumed = fermata::savedProgress(store, *latest);
  }

  const fermata::Schedule schedule{.endAfter = {{500, fermata::Unit::Epochs}},
                                   .saveEvery = {20'000},
                                   .learningRate = {.base = 0.01}};
  const auto outcome = fermata::Scheduler(schedule, store, stop).run<Point>(line, points, resumed);
  std::printf("y = %.3f x + %.3f\n", line.weights[0], line.weights[1]);
  return outcome.exitStatus();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return fermata::exitStatusFor(error);
}
