#include "benchmarks/watched_steps.hpp"

#include "support/in_process.hpp"
#include "trainer/cli/settings.hpp"
#include "trainer/train/crew.hpp"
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

  Limits limits(settings.limits, stop, reporter);
  const Environment environment{stop, devices, FileSystem::posix(), reporter, limits};
  const Vocabularies vocabularies(settings.train.vocabularies, {});
  Crew crew(environment, withSizes(settings.train.architecture, vocabularies), settings.train);
  Learner& learner = crew.learner();
  learner.model.parameters().initialise(1);
  learner.optimizer.reset();
  learner.model.parameters().refreshOperands();
  RunRecord record;
  TrainingData data(settings.train, environment, vocabularies, learner.model.config(),
                    learner.model.precision(), record);
  data.open(record);

  const double withModel = gibibytesInUse(*gpu);
  observer.onStart(*gpu);
  watched.onLaunch = observer.beforeLaunch;
  StepTotals totals;
  Prefetcher<Batch> batches(data.source(1), {}, {});
  for (Progress progress; !settings.train.schedule.endsAt(progress); ++progress.updates) {
    const std::optional<Batch> batch = batches.next();
    if (!batch) break;
    crew.compute(batch->slices, {1, progress.updates});
    crew.apply({progress.updates, settings.train.schedule.learningRate.at(progress)});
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
