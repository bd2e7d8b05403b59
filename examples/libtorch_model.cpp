// A LibTorch network with dropout and Adam under the scheduler. The model, the optimizer and the
// random generator are saved in Torch's own format.
// Usage: libtorch_model CHECKPOINT_FOLDER UPDATES
#include <ATen/CPUGeneratorImpl.h>
#include <torch/torch.h>

#include <fermata/fermata.hpp>
#include <iostream>
#include <sstream>

struct Batch {
  torch::Tensor points, labels;
};

// Points on a chessboard of 4 by 4 squares. Batches are built ahead and in parallel, so each has a
// generator of its own, seeded by its place.
Batch makeBatch(std::uint64_t epoch, std::size_t index) {
  const at::Generator generator = at::detail::createCPUGenerator(epoch * 1'000'003 + index);
  const torch::Tensor points = torch::rand({64, 2}, generator) * 4 - 2;
  return {points, points.floor().sum(1).remainder(2).to(torch::kLong)};
}

class Classifier final : public fermata::Job<Batch> {
 public:
  fermata::BatchSize compute(const Batch& batch, const fermata::Step& /*step*/,
                             const fermata::StopToken& stop) override {
    optimizer_.zero_grad();
    loss_ = torch::nn::functional::cross_entropy(model_->forward(batch.points), batch.labels);
    stop.throwIfStopped();
    loss_.backward();
    return {.samples = static_cast<std::uint64_t>(batch.points.size(0))};
  }

  void apply(const fermata::Step& step) override {
    for (auto& group : optimizer_.param_groups()) group.options().set_lr(step.learningRate);
    optimizer_.step();
    generatorState_ = generator_.get_state();
  }

  void report(const fermata::Progress& progress) override {
    std::cout << "Update " << progress.updates << ": loss " << loss_.item<float>() << '\n'
              << std::flush;
  }

  void save(fermata::Draft& draft, const fermata::SaveRequest& /*request*/) override {
    draft.writeStream("model.pt", [&](std::ostream& out) { torch::save(model_, out); });
    draft.writeStream("optimizer.pt", [&](std::ostream& out) { torch::save(optimizer_, out); });
    draft.writeStream("generator.pt",
                      [&](std::ostream& out) { torch::save(generatorState_, out); });
  }

  void load(const fermata::Generation& saved) {
    torch::load(model_, saved.path("model.pt").string());
    torch::load(optimizer_, saved.path("optimizer.pt").string());
    torch::load(generatorState_, saved.path("generator.pt").string());
    generator_.set_state(generatorState_);
  }

 private:
  torch::nn::Sequential model_{torch::nn::Linear(2, 64), torch::nn::ReLU(),
                               torch::nn::Dropout(0.05), torch::nn::Linear(64, 64),
                               torch::nn::ReLU(),        torch::nn::Linear(64, 2)};
  torch::optim::Adam optimizer_{model_->parameters()};
  torch::Tensor loss_;

  // Dropout draws from this in `compute`, which a stop may drop. So what is saved is its state as
  // of the last `apply`. Anything else that a forward pass changes, such as BatchNorm's running
  // statistics, needs the same care.
  at::Generator generator_ = at::detail::getDefaultCPUGenerator();
  torch::Tensor generatorState_ = generator_.get_state();
};

void logLine(fermata::LogLevel /*level*/, std::string_view line) { std::cerr << line << '\n'; }

int main(int argc, char** argv) try {
  std::int64_t updates = 0;
  if (argc != 3 || !(std::istringstream(argv[2]) >> updates) || updates < 1)
    throw fermata::InputError("usage: libtorch_model CHECKPOINT_FOLDER UPDATES");
  const fermata::SignalHandlers handlers;
  fermata::StopSource stop;
  fermata::CheckpointStore store(argv[1], stop.token(), {.log = logLine});

  torch::set_num_threads(1);  // Torch's sums depend on the count, so it must not vary by node.
  torch::manual_seed(1);
  Classifier classifier;
  const std::optional<fermata::Generation> saved = store.latest();
  if (saved) classifier.load(*saved);
  const fermata::Schedule schedule{.endAfter = {{static_cast<std::uint64_t>(updates)}},
                                   .reportEvery = {100},
                                   .saveEvery = {1000},
                                   .learningRate = {.base = 0.003, .warmup = {100}}};
  return fermata::Scheduler(schedule, store, stop, logLine)
      .run(classifier, fermata::indexedBatches(250, makeBatch), fermata::savedProgress(saved))
      .exitStatus();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return fermata::exitStatusFor(error);
}
