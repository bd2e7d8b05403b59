// A host that keeps its own `for` loop and its own signal handler. It takes only the stop token,
// the prefetcher and the store. The model is a logistic regression. Usage: own_loop
// CHECKPOINT_FOLDER UPDATES
#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <fermata/checkpoint.hpp>
#include <fermata/outcome_channel.hpp>
#include <fermata/prefetch.hpp>
#include <fermata/stop.hpp>
#include <iostream>
#include <memory>
#include <random>
#include <sstream>
#include <utility>
#include <vector>

constexpr std::size_t kFeatures = 16;
using Features = std::array<double, kFeatures>;

struct Sample {
  Features features;
  bool label;
};
using Batch = std::vector<Sample>;

// Stands for the file that a real host would read.
std::vector<Sample> readShard(std::uint64_t shard) {
  std::mt19937_64 random(shard);
  std::normal_distribution normal;
  std::vector<Sample> samples(1024);
  for (auto& [features, label] : samples) {
    for (double& feature : features) feature = normal(random);
    label = 2 * features[0] - features[1] + normal(random) > 0;
  }
  return samples;
}

// An epoch is three shards. Each is read and shuffled ahead of its use, by a seed from its place.
std::optional<fermata::Window<Batch>> openShard(std::uint64_t epoch, std::uint64_t shard,
                                                const fermata::StopToken& /*stop*/) {
  if (shard == 3) return std::nullopt;
  const auto samples = std::make_shared<std::vector<Sample>>(readShard(shard));
  std::shuffle(samples->begin(), samples->end(), std::mt19937_64(epoch << 32 | shard));
  constexpr std::size_t kSize = 16;
  const auto build = [samples](std::size_t batch, const fermata::StopToken& /*stop*/) {
    return Batch(samples->begin() + batch * kSize, samples->begin() + (batch + 1) * kSize);
  };
  return fermata::Window<Batch>{samples->size() / kSize, build};
}

struct State {
  // AdaGrad, one sample at a time. Returns the share that it had right beforehand.
  double update(const Batch& batch) {
    double right = 0;
    for (const auto& [features, label] : batch) {
      double sum = 0;
      for (std::size_t i = 0; i < kFeatures; ++i) sum += weights[i] * features[i];
      right += (sum > 0) == label ? 1 : 0;
      const double error = 1 / (1 + std::exp(-sum)) - (label ? 1 : 0);
      for (std::size_t i = 0; i < kFeatures; ++i) {
        squares[i] += error * features[i] * error * features[i];
        weights[i] -= 0.1 * error * features[i] / std::sqrt(squares[i] + 1e-8);
      }
    }
    ++updates;
    return right / static_cast<double>(batch.size());
  }

  std::uint64_t updates = 0;
  fermata::Cursor cursor;
  Features weights{}, squares{};
};

int train(const fermata::Path& folder, std::uint64_t updates, const fermata::StopToken& stop) try {
  State state;
  const auto bytes = std::as_writable_bytes(std::span(&state, 1));
  fermata::CheckpointStore store(folder, stop);
  if (const auto saved = store.latest()) saved->readInto("state", bytes);
  std::uint64_t savedAt = state.updates;
  const auto save = [&] {
    if (std::exchange(savedAt, state.updates) != state.updates)
      store.save([&](fermata::Draft& draft) { draft.write("state", bytes); });
  };

  try {
    for (fermata::Prefetcher<Batch> batches(openShard, state.cursor, stop);
         state.updates < updates;) {
      const std::optional<Batch> batch = batches.next();
      if (!batch) continue;  // The end of an epoch.
      const double accuracy = state.update(*batch);
      state.cursor = batches.cursor();
      if (state.updates % 100 == 0)
        std::cout << "Update " << state.updates << ": " << accuracy << " right\n" << std::flush;
      if (state.updates % 1000 == 0) save();
    }
  } catch (const fermata::Stopped&) {
    // From `next`, so the state is between two updates.
  }
  save();
  return state.updates < updates ? stop.reason().exitStatus() : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return fermata::exitStatusFor(error);
}

// Never destroyed, since a signal may come during `exit`.
fermata::StopSource* const stopSource = new fermata::StopSource;

void onSignal(int signal) { stopSource->requestStop(signal); }

int main(int argc, char** argv) try {
  std::signal(SIGTERM, onSignal);
  std::signal(SIGINT, onSignal);
  std::signal(SIGPIPE, SIG_IGN);  // The same signal may kill whatever reads the log.
  std::int64_t updates = 0;
  if (argc != 3 || !(std::istringstream(argv[2]) >> updates) || updates < 1)
    throw fermata::InputError("usage: own_loop CHECKPOINT_FOLDER UPDATES");
  // `fermata run` learns the status this way even if a shell hides it.
  fermata::reportTraining(argv[1]);
  const int status = train(argv[1], updates, stopSource->token());
  fermata::reportOutcome(argv[1], status);
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return fermata::exitStatusFor(error);
}
