#include "benchmarks/watched_steps.hpp"

#include "support/in_process.hpp"
#include "trainer/parallel/replica_group.hpp"
#include "trainer/train/train.hpp"
#include "trainer/train/training_data.hpp"

namespace fermata::test {
namespace {

double gibibytesInUse(kernels::cuda::Gpu& gpu) {
  std::size_t free = 0;
  std::size_t total = 0;
  gpu.device().check(cudaMemGetInfo(&free, &total), "telling its free memory");
  return static_cast<double>(total - free) / (1 << 30);
}

}  // namespace

StepTotals watchSteps(const Arguments& options, trainer::Devices& devices,
                      const StepObserver& observer) {
  using namespace trainer;
  const Settings settings = makeSettings(readOptions(words("--devices 0") + options));
  StopSource stop;
  const Reporter reporter = makeReporter(settings.log, stop.token());
  devices = openDevices(settings.device, settings.threads, {}, stop.token(), reporter.log);
  auto* gpu = dynamic_cast<kernels::cuda::Gpu*>(devices.backends[0].get());
  if (gpu == nullptr || devices.backends.size() > 1) throw InputError("this takes one GPU");
  const double atFirst = gibibytesInUse(*gpu);
  auto owned = std::make_unique<WatchedBackend>(std::move(devices.backends[0]));
  WatchedBackend& watched = *owned;
  watched.poisons = false;
  devices.backends[0] = std::move(owned);

  TimeLimitPlanner limits({}, stop);
  RankGroup alone(stop);
  const Environment environment{stop, devices, FileSystem::posix(), reporter, limits, alone};
  const Vocabularies vocabularies(settings.train.vocabularies, {});
  const ModelConfig architecture = withSizes(settings.train.architecture, vocabularies);
  ReplicaGroup replicas(devices, alone, stop,
                        {architecture, settings.train.regularisation, settings.train.optimizer},
                        reporter.log);
  Replica& replica = replicas.replica();
  replica.model.parameters().initialise(1);
  replica.optimizer.reset();
  TrainingState state;
  replicas.start(chooseSplit({1}, settings.train.batchParts, state.batchParts, reporter.log));
  replica.model.parameters().refreshOperands();
  TrainingData data(settings.train, environment, vocabularies, replica.model.config(),
                    replica.model.precision(), replicas.split().parts, state);
  data.open(state);

  const double withModel = gibibytesInUse(*gpu);
  observer.onStart(*gpu);
  watched.onLaunch = observer.beforeLaunch;
  StepTotals totals;
  Prefetcher<Batch> batches(data.source(1), {}, {});
  for (Progress progress; !settings.train.schedule.endsAt(progress); ++progress.updates) {
    const std::optional<Batch> batch = batches.next();
    if (!batch) break;
    replicas.compute(batch->microBatches, {1, progress.updates});
    replicas.apply({progress.updates, settings.train.schedule.learningRate.at(progress)});
    observer.afterStep();
    totals.steps += 1;
    totals.words += static_cast<double>(batch->size.labels);
  }
  const double atLast = gibibytesInUse(*gpu);
  totals.memory = atLast - atFirst;
  totals.activationMemory = atLast - withModel;
  return totals;
}

}  // namespace fermata::test
