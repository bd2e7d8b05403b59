#include "fermata/scheduler.hpp"

#include <chrono>
#include <string>
#include <system_error>
#include <utility>

namespace fermata {
namespace {

constexpr const char* kProgressFile = "scheduler.yml";

bool fallsDue(const Amount& period, const Progress& before, const Progress& after) {
  return period.count > 0 &&
         before.in(period.unit) / period.count != after.in(period.unit) / period.count;
}

std::string describe(const Progress& progress) {
  return "update " + std::to_string(progress.updates) + ", " +
         std::to_string(progress.samplesInEpoch) + " samples into epoch " +
         std::to_string(progress.cursor.epoch + 1) + ", " + std::to_string(progress.labels) +
         " labels in all";
}

}  // namespace

Progress savedProgress(const CheckpointStore& store, const Generation& generation) {
  if (!generation.files.contains(kProgressFile)) {
    throw InputError("checkpoint '" + generation.directory.string() + "' has no " + kProgressFile);
  }
  return parseProgress(readFile(store.fileSystem(), generation.directory / kProgressFile));
}

Scheduler::Scheduler(Schedule schedule, CheckpointStore& store, StopSource& stop, LogSink log)
    : schedule_(std::move(schedule)), store_(store), stop_(stop), log_(std::move(log)) {}

Outcome Scheduler::drive(JobBase& job, const std::optional<Progress>& resumed,
                         const ComputeNext& compute) {
  saved_ = resumed;
  progress_ = resumed.value_or(Progress{});
  progress_.finished = false;
  store_.prune(stop_.token());

  try {
    for (serveWhatIsDue(job); !progress_.finished; serveWhatIsDue(job)) {
      const Progress before = progress_;
      advance(job, compute);
      noteWhatIsDue(job, before);
    }
  } catch (const Stopped&) {
    stop_.requestStop();  // Gives a reason, should the job have stopped by a token of its own.
  } catch (const Halted&) {
    save(job, /*periodic=*/false);
    throw;
  }
  save(job, /*periodic=*/false);
  return {progress_, progress_.finished ? StopReason{} : stop_.token().reason()};
}

/// Takes one step, or passes the end of an epoch. A stop leaves before anything has changed.
void Scheduler::advance(JobBase& job, const ComputeNext& compute) {
  const Step step{progress_.updates, schedule_.learningRate.at(progress_)};
  const Computed computed = compute(step);
  stop_.token().throwIfStopped();

  try {
    if (computed.size) {
      job.apply(step);
      ++progress_.updates;
      progress_.validated = false;
      progress_.labels += computed.size->labels;
      progress_.samplesInEpoch += computed.size->samples;
    } else {
      if (progress_.cursor == Cursor{progress_.cursor.epoch}) throw InputError("an epoch is empty");
      job.epochEnded(progress_);
      progress_.samplesInEpoch = 0;
    }
  } catch (const Stopped&) {
    throw std::logic_error("the job heeded a stop while changing its state, which is now in doubt");
  }
  progress_.cursor = computed.cursor;
}

/// Never looks at the stop flag, so that nothing due at an update is skipped.
void Scheduler::noteWhatIsDue(JobBase& job, const Progress& before) {
  const bool early =
      progress_.updates > before.updates && progress_.updates <= schedule_.reportFirst;
  if (early || fallsDue(schedule_.reportEvery, before, progress_)) job.report(progress_);
  if (stop_.takeReportRequest()) log_(LogLevel::Info, "At " + describe(progress_));
  progress_.validationDue = fallsDue(schedule_.validateEvery, before, progress_);
  progress_.saveDue = fallsDue(schedule_.saveEvery, before, progress_);
}

/// Validates, then saves. A stop in the first leaves both due.
void Scheduler::serveWhatIsDue(JobBase& job) {
  if (schedule_.validateEvery.count > 0 && !progress_.validated &&
      (progress_.validationDue || hasEnded(job))) {
    progress_.validationDue = true;
    job.validate(progress_, stop_.token());
    progress_.validated = true;
  }
  progress_.validationDue = false;
  progress_.finished = hasEnded(job);

  const bool periodic = std::exchange(progress_.saveDue, false);
  if (stop_.takeSaveRequest() || periodic) save(job, periodic);
}

void Scheduler::save(JobBase& job, bool periodic) {
  if (saved_ == progress_) return;
  const auto start = std::chrono::steady_clock::now();
  try {
    Draft draft = store_.begin();
    job.save(draft, {progress_, periodic});
    draft.write(kProgressFile, formatProgress(progress_));
    job.saved(draft.commit());
  } catch (const std::system_error& error) {
    throw SaveError(error.what());
  } catch (const Stopped&) {
    throw SaveError("the job gave up its save because of the stop");
  }
  saved_ = progress_;

  const auto time = std::chrono::steady_clock::now() - start;
  log_(LogLevel::Info,
       "Saved update " + std::to_string(progress_.updates) + " in " +
           std::to_string(std::chrono::round<std::chrono::milliseconds>(time).count()) + " ms");
  // A stop leaves this to the next start, but a finished run has none.
  store_.prune(progress_.finished ? StopToken() : stop_.token());
}

}  // namespace fermata
