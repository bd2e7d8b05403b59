#include "fermata/scheduler.hpp"

#include <string>

#include "base/paths.hpp"
#include "fermata/mirror.hpp"
#include "fermata/outcome_channel.hpp"
#include "schedule/consensus.hpp"
#include "schedule/writer.hpp"

namespace fermata {
namespace {

using detail::fallsDue;

std::string describe(const Progress& progress) {
  return "update " + std::to_string(progress.updates) + ", " +
         std::to_string(progress.samplesInEpoch) + " samples into epoch " +
         std::to_string(progress.cursor.epoch + 1) + ", " + std::to_string(progress.labels) +
         " labels in all";
}

Outcome reportingOutcome(const Path& store, const std::function<Outcome()>& train) try {
  const Outcome outcome = train();
  reportOutcome(store, outcome.exitStatus());
  return outcome;
} catch (const std::exception& error) {
  reportOutcome(store, exitStatusFor(error));
  throw;
}

}  // namespace

/// Holds the state of one call of `run`. It keeps `progress` up to date, and has saved it on
/// return.
class Scheduler::Loop {
 public:
  Loop(const Scheduler& scheduler, const detail::Work& work, detail::Consensus& consensus,
       const std::optional<Progress>& resumed, Progress& progress)
      : schedule_(scheduler.schedule_),
        store_(scheduler.store_),
        stop_(scheduler.stop_),
        log_(scheduler.log_),
        work_(work),
        job_(work.job),
        consensus_(consensus),
        writer_(job_, schedule_, store_, stop_, log_, resumed),
        progress_(progress) {}

  void run();

 private:
  void advance();
  void noteWhatIsDue(const Progress& before);
  void serveWhatIsDue();
  bool hasEnded() const { return schedule_.endsAt(progress_) || job_.isDone(); }

  const Schedule& schedule_;
  CheckpointStore* store_;
  StopSource& stop_;
  const LogSink& log_;
  const detail::Work& work_;
  JobBase& job_;
  detail::Consensus& consensus_;
  detail::Writer writer_;
  Progress& progress_;
  bool advanced_ = false;
};

void Scheduler::Loop::run() {
  progress_.finished = false;
  try {
    for (serveWhatIsDue(); !progress_.finished && work_.computeNext; serveWhatIsDue()) {
      const Progress before = progress_;
      advance();
      // Removes the old generations that the last stop left. This waits for the first batch,
      // because bad input must change nothing.
      if (!std::exchange(advanced_, true)) writer_.prune();
      noteWhatIsDue(before);
    }
  } catch (const Stopped&) {
    // The job may have been stopped by a token of its own, and the stop still needs a reason.
    if (!consensus_.isEnding()) stop_.requestStop();
  } catch (const Halted&) {
    writer_.save({progress_});
    throw;
  }
  progress_ = writer_.save({progress_});
  if (!advanced_) writer_.prune();
}

/// Takes one step, or passes the end of an epoch. A stop throws before anything has changed.
void Scheduler::Loop::advance() {
  const Step step{progress_.updates, schedule_.learningRate.at(progress_), progress_};
  detail::Work::Computed computed = work_.computeNext(step);
  writer_.awaitReading();
  stop_.token().throwIfStopped();
  if (computed.size) {
    consensus_.vote();
    computed.size = job_.exchange(step, *computed.size);
  }

  try {
    if (computed.size) {
      job_.apply(step);
      ++progress_.updates;
      progress_.validated = false;
      progress_.labels += computed.size->labels;
      progress_.samplesInEpoch += computed.size->samples;
    } else {
      if (progress_.cursor == Cursor{progress_.cursor.epoch}) {
        if (advanced_) throw Halted("an epoch is empty");
        throw InputError("an epoch is empty");
      }
      job_.epochEnded(progress_);
      progress_.samplesInEpoch = 0;
    }
  } catch (const Stopped&) {
    throw std::logic_error("the job heeded a stop while changing its state, which is now in doubt");
  }
  progress_.cursor = computed.cursor;
}

/// Never checks the stop flag, so that nothing that is due at an update is skipped.
void Scheduler::Loop::noteWhatIsDue(const Progress& before) {
  if (store_ == nullptr) return;
  progress_.validationDue = fallsDue(schedule_.validateEvery, before, progress_);
  progress_.saveDue = fallsDue(schedule_.saveEvery, before, progress_);
  const bool early =
      progress_.updates > before.updates && progress_.updates <= schedule_.reportFirst;
  if (early || fallsDue(schedule_.reportEvery, before, progress_)) job_.report(progress_);
  if (consensus_.takeReportRequest()) log_(LogLevel::Info, "At " + describe(progress_));
}

/// Validates, then saves. After a stop during the validation, both are still due.
void Scheduler::Loop::serveWhatIsDue() {
  if (store_ == nullptr) return void(progress_.finished = hasEnded());
  const auto isWanted = [&] { return stop_.takeSaveRequest() || writer_.intervalHasPassed(); };
  if (schedule_.validateEvery.count > 0 && !progress_.validated &&
      (progress_.validationDue || hasEnded())) {
    progress_.validationDue = true;
    if (isWanted()) writer_.start({progress_});  // It must not wait for a long validation.
    writer_.finish();
    job_.validate(progress_, stop_.token());
    progress_.validated = true;
  }
  progress_.validationDue = false;
  progress_.finished = hasEnded();

  const bool periodic = std::exchange(progress_.saveDue, false);
  if (isWanted() || periodic || writer_.isDueToBeKept(progress_))
    writer_.start({progress_, periodic});
}

std::optional<Progress> savedProgress(const std::optional<Generation>& generation) {
  if (!generation) return std::nullopt;
  return parseProgress(generation->read(detail::kSchedulerFile));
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

Outcome Scheduler::follow(JobBase& job, const std::function<void()>& compute) {
  const auto computeNext = [&](const Step& /*step*/) {
    compute();
    return detail::Work::Computed{BatchSize{}};
  };
  return drive({job, [] {}, computeNext}, std::nullopt, /*mayDisplace=*/false);
}

Outcome Scheduler::validate(JobBase& job, Progress saved) {
  Scheduler alone = *this;
  alone.peers_ = nullptr;
  saved.validationDue = true;
  Outcome outcome = alone.drive({job, [] {}}, saved, /*mayDisplace=*/false);
  if (outcome.progress.validated) outcome.reason = {};  // The stop came too late to matter.
  return outcome;
}

Outcome Scheduler::drive(const detail::Work& work, const std::optional<Progress>& resumed,
                         bool mayDisplace) {
  const Path folder = store_ != nullptr ? absolutePath(store_->directory()) : Path();
  if (store_ != nullptr) reportTraining(folder);
  return reportingOutcome(folder, [&] {
    detail::Consensus consensus(peers_, store_ != nullptr, stop_);
    Progress progress = resumed.value_or(Progress{});
    try {
      if (!resumed && !mayDisplace && store_ != nullptr && !store_->generations().empty()) {
        throw InputError(
            "'" + store_->directory().string() +
            "' holds a run, but Scheduler::run was given no progress. Pass "
            "savedProgress(store.latest()) to resume it, or call runAfresh to discard it");
      }
      work.start();
      Mirror* const mirror = store_ != nullptr ? store_->mirror() : nullptr;
      if (mirror != nullptr) mirror->startCaches();
      Loop(*this, work, consensus, resumed, progress).run();
      if (mirror != nullptr) {
        reportOutcome(folder, kExitNotMirrored);  // In case of a kill from here on.
        mirror->finish();
      }
    } catch (const std::exception& error) {
      consensus.closeAfterFailure(exitStatusFor(error));
      throw;
    } catch (...) {
      consensus.closeAfterFailure(kExitFailure);
      throw;
    }
    return consensus.close({progress, progress.finished ? StopReason{} : stop_.token().reason()});
  });
}

}  // namespace fermata
