#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include "fermata/checkpoint.hpp"
#include "fermata/log.hpp"
#include "fermata/peers.hpp"
#include "fermata/prefetch.hpp"
#include "fermata/schedule.hpp"
#include "fermata/stop.hpp"

namespace fermata {

/// What both halves of a step are told.
struct Step {
  std::uint64_t update = 0;  ///< The updates before this one. Key random numbers by it.
  double learningRate = 0;
  Progress progress = {};  ///< All that the run has done before this update.
};

/// What a batch adds to the progress. A host that counts only updates or epochs may leave both 0.
struct BatchSize {
  std::uint64_t samples = 0;
  std::uint64_t labels = 0;
};

struct SaveRequest {
  Progress progress = {};
  bool periodic = false;  ///< `Schedule::saveEvery` fell due, whatever else may also be the cause.
};

/// The part of `Job` that doesn't depend on the batch type.
class JobBase {
 public:
  virtual ~JobBase() = default;

  /// Between the halves of a step, once every rank has voted to apply it: combines their gradients,
  /// and gives the size of the whole batch. It writes nothing else. The others wait for this rank
  /// here, so it should not heed a stop.
  virtual BatchSize exchange(const Step& /*step*/, const BatchSize& computed) { return computed; }

  /// The second half of a step: changes the state by the gradients of the last `compute`. It is
  /// never interrupted, so keep it short. A host whose step is one piece does all of it here,
  /// on the batch whose address its `compute` has kept.
  virtual void apply(const Step& step) = 0;

  /// Writes the state, in any files but "scheduler.yml", and leaves the commit to the scheduler. It
  /// runs after a stop too, so it must not heed the token.
  virtual void save(Draft& draft, const SaveRequest& request) = 0;
  /// The generation is durable, and older ones are not yet dropped. It fails as `save` does, and
  /// must not heed the token either. A kill may skip it, so redo its work at the next start.
  virtual void saved(const Generation& /*generation*/) {}
  /// Whether the two above may run on a thread of their own while the run goes on. `save` then
  /// overlaps only `compute` and `isDone`, so it can write straight from live memory. `saved`
  /// overlaps all but `save` and `validate`.
  virtual bool savesInBackground() const { return false; }

  /// `Schedule::reportEvery` fell due.
  virtual void report(const Progress& /*progress*/) {}
  /// Called before `progress` moves on to the next epoch.
  virtual void epochEnded(const Progress& /*progress*/) {}

  /// `Schedule::validateEvery` fell due. It may throw `Stopped`, provided that it has recorded no
  /// score, and is then called again on resume, before the next step.
  virtual void validate(const Progress& /*progress*/, const StopToken& /*stop*/) {}
  /// Ends the run ahead of its schedule, as early stopping does. It must follow from saved state.
  virtual bool isDone() const { return false; }
};

/// What a host hands to the scheduler, and goes on owning. All but a background save is called on
/// the thread that calls `run`, and what it throws comes out there. Arguments last for the call,
/// but a batch until its `apply` has returned.
template <class Batch>
class Job : public JobBase {
 public:
  /// The first half of a step: reads the state and writes only gradients. It should call
  /// `throwIfStopped` often. After a stop, its gradients are dropped however it ends.
  virtual BatchSize compute(const Batch& batch, const Step& step, const StopToken& stop) = 0;
};

/// How a run ended. Either way, `progress` is saved.
struct Outcome {
  Progress progress = {};
  StopReason reason = {};  ///< `Kind::None` if the run is finished.
  /// How long this call of `run` waited for the batches that it got.
  std::chrono::steady_clock::duration waitedForData{};

  int exitStatus() const noexcept { return reason.exitStatus(); }
};

/// The progress that the scheduler stored in `generation`, or nothing for no generation. Any thread
/// may call it. Throws `InputError` if the scheduler didn't save it, or what the file system
/// throws.
std::optional<Progress> savedProgress(const std::optional<Generation>& generation);

namespace detail {

/// A job and its batches, without their type.
struct Work {
  struct Computed {
    std::optional<BatchSize> size;  ///< Nothing at the end of an epoch.
    Cursor cursor;
  };

  JobBase& job;
  std::function<void()> start;
  std::function<Computed(const Step&)> computeNext;  ///< Empty if there are to be no steps.
};

}  // namespace detail

/// Runs a job to the end of its schedule or to a stop, and saves it. It borrows `store`, `peers`
/// and `stop`, and is for one thread at a time. Runs side by side each have their own store and
/// stop.
class Scheduler {
 public:
  Scheduler(Schedule schedule, CheckpointStore& store, StopSource& stop, LogSink log = discardLog);
  /// For one of several ranks, which start from the same state and progress. The leader alone has a
  /// `store`, and saves, validates and reports. All end at the same update, with the leader's
  /// `finished` and `reason`, or else all throw errors of one exit status: their own, or
  /// `PeerFailed`. If another rank fails, the leader saves first.
  Scheduler(Schedule schedule, CheckpointStore* store, Peers& peers, StopSource& stop,
            LogSink log = discardLog);

  /// Restore the job from `store.latest()` and pass its `savedProgress`. A run that was already
  /// finished returns at once and writes nothing. However the call ends, neither `job` nor `source`
  /// is used after it.
  ///
  /// Throws `InputError` if there is no progress although the store has a checkpoint, or if the
  /// first epoch has no batch; `Halted` if a later one has none; `SaveError`; or whatever `job` or
  /// `source` throws. Except after `Halted`, the state is then in doubt and is not saved; the last
  /// checkpoint stands. A background save that fails requests a stop, and `run` throws its error.
  template <class Batch>
  Outcome run(Job<Batch>& job, std::type_identity_t<BatchSource<Batch>> source,
              const std::optional<Progress>& resumed, PrefetchOptions prefetch = {}) {
    return runFrom(job, std::move(source), resumed, /*mayDisplace=*/false, prefetch);
  }

  /// The same from update 0. Its saves displace any checkpoints that the store has.
  template <class Batch>
  Outcome runAfresh(Job<Batch>& job, std::type_identity_t<BatchSource<Batch>> source,
                    PrefetchOptions prefetch = {}) {
    return runFrom(job, std::move(source), std::nullopt, /*mayDisplace=*/true, prefetch);
  }

  /// In place of `run`, for a rank that is sent its batches by the leader. At each step, `compute`
  /// waits for the rank's share and computes it. The updates in the outcome count from this call.
  Outcome follow(JobBase& job, const std::function<void()>& compute);

  /// Validates at the `saved` progress and saves the result, without training. It is for a run
  /// whose input has ended before its schedule. Only the leader calls it, and it fails as `run`
  /// does.
  Outcome validate(JobBase& job, Progress saved);

 private:
  template <class Batch>
  Outcome runFrom(Job<Batch>& job, BatchSource<Batch> source,
                  const std::optional<Progress>& resumed, bool mayDisplace,
                  PrefetchOptions prefetch) {
    const StopToken& token = stop_.token();
    std::optional<Prefetcher<Batch>> batches;
    const auto start = [&] {
      batches.emplace(std::move(source), resumed ? resumed->cursor : Cursor{}, token, prefetch);
    };
    std::optional<Batch> batch;  // Lives on through `apply`.
    std::chrono::steady_clock::duration waited{};
    const auto computeNext = [&](const Step& step) -> detail::Work::Computed {
      batch.reset();
      const auto asked = std::chrono::steady_clock::now();
      std::optional<Batch> fetched = batches->next();
      waited += std::chrono::steady_clock::now() - asked;
      if (!fetched) return {std::nullopt, batches->cursor()};
      return {job.compute(batch.emplace(std::move(*fetched)), step, token), batches->cursor()};
    };
    Outcome outcome = drive({job, start, computeNext}, resumed, mayDisplace);
    outcome.waitedForData = waited;
    return outcome;
  }

  class Loop;
  Outcome drive(const detail::Work& work, const std::optional<Progress>& resumed, bool mayDisplace);

  Schedule schedule_;
  CheckpointStore* store_;  // Null unless this rank leads.
  Peers* peers_ = nullptr;
  StopSource& stop_;
  LogSink log_;
};

}  // namespace fermata
