#include "fermata/run.hpp"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <utility>

#include "base/paths.hpp"
#include "checkpoint/together.hpp"
#include "fermata/last_run.hpp"
#include "fermata/outcome_channel.hpp"
#include "schedule/consensus.hpp"
#include "schedule/shard_writer.hpp"

namespace fermata {
namespace {

using Clock = std::chrono::steady_clock;

/// What the ranks have agreed on after an update.
struct Agreement {
  StopReason reason;
  bool saveIsDue;
  bool anyIsBusy;
  bool outOfTime;
};

RunOptions completed(RunOptions options) {
  const Ranks& ranks = options.ranks;
  if (ranks.rank < 0 || ranks.rank >= ranks.count || (ranks.count > 1 && ranks.peers == nullptr))
    throw std::invalid_argument("a rank must be below the count of ranks, and several need peers");
  StoreOptions& store = options.store;
  store.log = options.log;
  store.readOnly = store.readOnly || ranks.rank != 0;
  store.ranksOnMachine =
      std::max(store.ranksOnMachine, ranks.onThisMachine > 0 ? ranks.onThisMachine : ranks.count);
  options.notices.grace = options.grace;
  return options;
}

std::optional<Clock::time_point> deadlineOf(const RunOptions& options) {
  std::optional<std::chrono::milliseconds> limit = options.timeLimit;
  if (limit && limit->count() == 0) return std::nullopt;
  if (const auto left = timeLeftInSlurm(options.log))
    limit = std::min(*left, limit.value_or(*left));
  return limit ? std::optional(Clock::now() + *limit) : std::nullopt;
}

std::unique_ptr<SignalHandlers> handlersFor(const RunOptions& options) {
  return options.signals ? std::make_unique<SignalHandlers>(*options.signals) : nullptr;
}

}  // namespace

class Run::Parts {
 public:
  Parts(Path folder, Save save, const Load& load, RunOptions options)
      : folder_(absolutePath(folder)),
        options_(completed(std::move(options))),
        save_(std::move(save)),
        handlers_(handlersFor(options_)),
        deadline_(deadlineOf(options_)),
        planner_(options_.ranks.rank == 0 ? deadline_ : std::nullopt, stop_, options_.log),
        clock_(options_.grace, deadline_) {
    if (options_.grace.count() > 0) {
      // Even after the run has finished, the host is being cut short, which must not look like
      // success.
      const auto status = [this] {
        return status_ >= 0 ? stop_.token().reason().exitStatus() : statusIfCutShort_.load();
      };
      guard_.emplace(stop_.token(), ExitGuard::Options{options_.grace, status});
    }
    together([&] {
      notices_.emplace(stop_, options_.notices, options_.log);
      store_.emplace(std::move(folder), stop_.token(), options_.store);
      if (options_.ranks.rank == 0) openMirror();
    });
    try {
      const std::optional<Generation> saved = store_->resume(load, options_.ranks);
      together([&] { continueFrom(saved); });
    } catch (const Stopped&) {
      awaitMirror();
      throw;
    }
  }

  ~Parts() {
    writer_.reset();
    try {
      if (status_ < 0 && !error_ && recorder_->hasStarted())
        recorder_->recordEnd("the program left its loop without finishing the run");
    } catch (...) {
      // `fermata status` then shows no reason.
    }
  }

  bool afterWork(bool isUpdate) {
    if (status_ >= 0) throw std::logic_error("the run has ended, and can take no more updates");
    noteWork();
    if (isUpdate) countUpdate();
    serveRequests();
    for (bool started = false;; started = true) {
      const Agreement all = vote();
      if (all.reason != StopReason{}) {
        end(all);
        return false;
      }
      // A stop may come during a snapshot, so a save is followed by another vote.
      if (started || all.anyIsBusy || !writer_->advance() || !all.saveIsDue) break;
      saveIsDue_ = false;
      writer_->start(progress_);
    }
    if (!std::exchange(hasWorked_, true)) writer_->prepare(stateBytes_);
    return true;
  }

  int finish() {
    if (status_ >= 0) return status_;
    const Agreement all = vote();
    if (progress_.finished) {  // It was found finished, and has made no update.
      store_->prune(stop_.token());
      awaitMirror();
      settle(all.reason);
      return status_;
    }
    progress_.finished = all.reason == StopReason{};
    end(all);
    return status_;
  }

  std::uint64_t updates() const { return progress_.updates; }
  StopSource& stop() { return stop_; }
  Mirror* mirror() { return mirror_ ? &*mirror_ : nullptr; }

  /// Records the first failure of `call`, and throws it again for every later call.
  template <class Call>
  auto recordingFailure(const Call& call) {
    if (error_) std::rethrow_exception(error_);
    try {
      return call();
    } catch (const std::exception& error) {
      error_ = std::current_exception();
      if (status_ >= 0) throw;
      reportOutcome(folder_, exitStatusFor(error));
      recorder_->recordFailure(error);
      throw;
    } catch (...) {
      error_ = std::current_exception();
      throw;
    }
  }

 private:
  void together(const std::function<void()>& work) const {
    detail::together(options_.ranks, [&](Ballot& /*ballot*/) { work(); });
  }

  void openMirror() {
    if (options_.mirror.destination.empty()) return;
    MirrorOptions options = options_.mirror;
    options.grace = options_.grace;
    options.deadline = deadline_;
    options.ranks = options_.ranks;
    options.afterUpload = [this](std::chrono::milliseconds time) { planner_.noteUpload(time); };
    mirror_.emplace(*store_, std::move(options));
  }

  /// The other ranks go on uploading their files while they wait for the vote.
  void awaitMirror() {
    if (options_.mirror.destination.empty()) return;
    statusIfCutShort_ = kExitNotMirrored;
    reportOutcome(folder_, kExitNotMirrored);
    together([&] {
      if (mirror_) mirror_->finish();
    });
  }

  void continueFrom(const std::optional<Generation>& saved) {
    if (options_.ranks.rank != 0) openMirror();
    std::optional<Progress> resumed;
    stateBytes_ = options_.stateBytes;
    if (saved) {
      // A host that has used the store directly has saved no progress.
      resumed = saved->files.contains(detail::kSchedulerFile) ? savedProgress(saved) : Progress{};
      progress_ = *resumed;
      options_.log(LogLevel::Info, "Resuming at update " + std::to_string(progress_.updates) +
                                       " from '" + saved->directory.string() + "'");
      std::uint64_t bytes = 0;
      for (const auto& [name, file] : saved->files)
        bytes += file.rank == options_.ranks.rank ? file.size : 0;
      stateBytes_ = std::max(stateBytes_, bytes);
    }
    recorder_.emplace(*store_, &planner_);
    writer_.emplace(detail::ShardWriter::Parts{options_, save_, *store_, stop_, planner_, clock_},
                    resumed);
    if (progress_.finished) return;
    startTraining();
    stop_.token().throwIfStopped();
    recorder_->recordStart();
  }

  /// A finished run needs neither of these, unless the host trains it further.
  void startTraining() {
    reportTraining(folder_);
    stopFile_.emplace(stop_, StopTriggers::Options{.file = options_.stopFile});
    if (options_.ranks.rank != 0) return;
    const std::uint64_t allBytes = stateBytes_ * options_.ranks.count;
    if (allBytes > 0) store_->warnOfLackOfSpace(allBytes, 0);
    if (mirror_) mirror_->startCaches();
    planner_.expectSave(allBytes, recorder_->earlier().saveTime, mirror_.has_value());
  }

  void noteWork() {
    if (std::exchange(progress_.finished, false)) {
      startTraining();
      recorder_->setGoesBeyond(progress_.updates);
      recorder_->recordStart();
    }
    writer_->noteChange();
  }

  void countUpdate() {
    ++progress_.updates;
    planner_.noteUpdate();
    const auto isMultipleOf = [&](std::uint64_t period) {
      return period > 0 && progress_.updates % period == 0;
    };
    saveIsDue_ = saveIsDue_ || isMultipleOf(options_.saveEvery) || isMultipleOf(options_.keepEvery);
  }

  void serveRequests() {
    saveIsDue_ = stop_.takeSaveRequest() || saveIsDue_ || clock_.hasPassed(options_.saveInterval);
    if (stop_.takeReportRequest())
      options_.log(LogLevel::Info, "At update " + std::to_string(progress_.updates));
  }

  Agreement vote() {
    enum Mark { Reason = detail::kFirstOwnMark, SaveIsDue, Busy, OutOfTime, Most, Fewest };
    const Ballot all = detail::together(options_.ranks, [&](Ballot& mine) {
      // A save that fails requests a stop, so its error must be looked for afterwards.
      const StopReason reason = stop_.token().reason();
      mine.marks[Reason] = detail::markOf(reason);
      mine.marks[SaveIsDue] = saveIsDue_ ? 1 : 0;
      mine.marks[Busy] = writer_->isBusy() ? 1 : 0;
      mine.marks[OutOfTime] = reason != StopReason{} && writer_->isOutOfTime() ? 1 : 0;
      mine.marks[Most] = static_cast<std::int32_t>(progress_.updates & INT32_MAX);
      mine.marks[Fewest] = INT32_MAX - mine.marks[Most];
    });
    if (all.marks[Most] != INT32_MAX - all.marks[Fewest])
      throw SaveError("the ranks have made different numbers of updates, so they can't save");
    return {detail::reasonOf(all.marks[Reason]), all.marks[SaveIsDue] != 0, all.marks[Busy] != 0,
            all.marks[OutOfTime] != 0};
  }

  void settle(StopReason reason) {
    reportOutcome(folder_, reason.exitStatus());
    status_ = reason.exitStatus();
  }

  void end(const Agreement& all) {
    if (all.reason != StopReason{}) stop_.requestStop(all.reason);
    writer_->saveLast(progress_, all.outOfTime);
    awaitMirror();
    settle(all.reason);
    if (progress_.finished) recorder_->setGoesBeyond(std::nullopt);
    recorder_->recordEnd(all.reason);
  }

  const Path folder_;
  const RunOptions options_;
  const Save save_;
  const std::unique_ptr<SignalHandlers> handlers_;
  StopSource stop_;
  const std::optional<Clock::time_point> deadline_;
  std::atomic<int> status_ = -1;  // The exit status, once the last save is complete.
  std::atomic<int> statusIfCutShort_ = kExitSaveFailed;
  std::optional<ExitGuard> guard_;
  TimeLimitPlanner planner_;
  detail::SaveClock clock_;
  std::optional<StopTriggers> stopFile_;
  std::optional<NoticeWatcher> notices_;
  std::optional<CheckpointStore> store_;
  std::optional<Mirror> mirror_;
  std::optional<RunRecorder> recorder_;
  std::optional<detail::ShardWriter> writer_;

  Progress progress_;
  std::uint64_t stateBytes_ = 0;
  bool saveIsDue_ = false;
  bool hasWorked_ = false;
  std::exception_ptr error_;
};

Run::Run(Path folder, Save save, const Load& load, RunOptions options) {
  const Path store = folder;
  try {
    parts_ = std::make_unique<Parts>(std::move(folder), std::move(save), load, std::move(options));
  } catch (const std::exception& error) {
    reportOutcome(store, exitStatusFor(error));
    throw;
  }
}

Run::~Run() = default;

bool Run::afterUpdate() {
  return parts_->recordingFailure([&] { return parts_->afterWork(/*isUpdate=*/true); });
}

bool Run::afterOtherWork() {
  return parts_->recordingFailure([&] { return parts_->afterWork(/*isUpdate=*/false); });
}

int Run::finish() {
  return parts_->recordingFailure([&] { return parts_->finish(); });
}

std::uint64_t Run::updates() const { return parts_->updates(); }

StopSource& Run::stop() { return parts_->stop(); }

Mirror* Run::mirror() { return parts_->mirror(); }

}  // namespace fermata
