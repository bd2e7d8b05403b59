#include "fermata/scheduler.hpp"

#include <string>
#include <utility>

#include "schedule/assembly.hpp"
#include "schedule/writer.hpp"

namespace fermata {
namespace {

using detail::kProgressFile;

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
    : schedule_(std::move(schedule)), store_(&store), stop_(stop), log_(std::move(log)) {}

Scheduler::Scheduler(Schedule schedule, CheckpointStore* store, Peers& peers, StopSource& stop,
                     LogSink log)
    : schedule_(std::move(schedule)),
      store_(store),
      peers_(&peers),
      stop_(stop),
      log_(std::move(log)) {}

Outcome Scheduler::drive(JobBase& job, const std::optional<Progress>& resumed,
                         const std::function<void()>& start, const ComputeNext& compute) {
  detail::Assembly assembly(peers_, store_ != nullptr, stop_);
  try {
    start();
    loop(job, resumed, compute, assembly);
  } catch (const std::exception& error) {
    assembly.closeAfterFailure(exitStatusFor(error));
    throw;
  } catch (...) {
    assembly.closeAfterFailure(kExitFailure);
    throw;
  }
  return assembly.close({progress_, progress_.finished ? StopReason{} : stop_.token().reason()});
}

void Scheduler::loop(JobBase& job, const std::optional<Progress>& resumed,
                     const ComputeNext& compute, detail::Assembly& assembly) {
  progress_ = resumed.value_or(Progress{});
  progress_.finished = false;
  if (store_ != nullptr) store_->prune(stop_.token());
  detail::Writer writer(job, store_, stop_, log_, resumed);

  try {
    for (serveWhatIsDue(job, writer); !progress_.finished; serveWhatIsDue(job, writer)) {
      const Progress before = progress_;
      advance(job, compute, writer, assembly);
      noteWhatIsDue(job, before, assembly);
    }
  } catch (const Stopped&) {
    // Gives a reason, should the job have stopped by a token of its own.
    if (!assembly.isEnding()) stop_.requestStop();
  } catch (const Halted&) {
    writer.save({progress_});
    throw;
  }
  writer.save({progress_});
}

/// Takes one step, or passes the end of an epoch. A stop leaves before anything has changed.
void Scheduler::advance(JobBase& job, const ComputeNext& compute, detail::Writer& writer,
                        detail::Assembly& assembly) {
  const Step step{progress_.updates, schedule_.learningRate.at(progress_)};
  Computed computed = compute(step);
  writer.awaitReading();
  stop_.token().throwIfStopped();
  if (computed.size) {
    assembly.vote();
    computed.size = job.exchange(step, *computed.size);
  }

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
void Scheduler::noteWhatIsDue(JobBase& job, const Progress& before, detail::Assembly& assembly) {
  if (store_ == nullptr) return;
  const bool early =
      progress_.updates > before.updates && progress_.updates <= schedule_.reportFirst;
  if (early || fallsDue(schedule_.reportEvery, before, progress_)) job.report(progress_);
  if (assembly.takeReportRequest()) log_(LogLevel::Info, "At " + describe(progress_));
  progress_.validationDue = fallsDue(schedule_.validateEvery, before, progress_);
  progress_.saveDue = fallsDue(schedule_.saveEvery, before, progress_);
}

/// Validates, then saves. A stop in the first leaves both due.
void Scheduler::serveWhatIsDue(JobBase& job, detail::Writer& writer) {
  if (store_ == nullptr) return void(progress_.finished = hasEnded(job));
  const auto isWanted = [&] {
    return stop_.takeSaveRequest() || writer.hasRestedFor(schedule_.saveInterval);
  };
  if (schedule_.validateEvery.count > 0 && !progress_.validated &&
      (progress_.validationDue || hasEnded(job))) {
    progress_.validationDue = true;
    if (isWanted()) writer.start({progress_});  // It isn't to wait for a long validation.
    writer.finish();
    job.validate(progress_, stop_.token());
    progress_.validated = true;
  }
  progress_.validationDue = false;
  progress_.finished = hasEnded(job);

  const bool periodic = std::exchange(progress_.saveDue, false);
  if (isWanted() || periodic) writer.start({progress_, periodic});
}

}  // namespace fermata
