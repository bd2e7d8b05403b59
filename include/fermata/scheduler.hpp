// Runs the training loop. The host implements a `Job`, and the `Scheduler` decides when it steps,
// reports, validates, saves and stops.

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

/// Describes a step to both of its halves, `compute` and `apply`.
struct Step {
  /// The number of earlier updates. Use it as the key of random numbers.
  std::uint64_t update = 0;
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
  bool periodic = false;  ///< `Schedule::saveEvery` is due. The save may have other causes too.
};

/// The part of `Job` that doesn't depend on the batch type.
class JobBase {
 public:
  virtual ~JobBase() = default;

  /// Combines the ranks' gradients, and returns the size of the whole batch. It is called between
  /// the halves of a step, once every rank has voted to apply the step. It must write nothing but
  /// gradients. The other ranks wait for this rank here, so it should not check the stop flag.
  virtual BatchSize exchange(const Step& /*step*/, const BatchSize& computed) { return computed; }

  /// The second half of a step, which updates the state with the gradients of the last `compute`.
  /// It is never interrupted, so keep it short. If a host can't split its step, `compute` can keep
  /// the batch's address, and this function can do all the work.
  virtual void apply(const Step& step) = 0;

  /// Writes the state to files of any name except "scheduler.yml". The scheduler commits the draft.
  /// This also runs after a stop, so it must not check the stop flag. If it stages files, a stop
  /// may overtake the save: `saved` is then not called, and the next draft has the newer state.
  virtual void save(Draft& draft, const SaveRequest& request) = 0;
  /// Called once the generation is durable, and before older ones are removed. A failure has the
  /// same effect as one in `save`, and it must not check the stop flag either. A kill may skip this
  /// call, so repeat its work at the next start.
  virtual void saved(const Generation& /*generation*/) {}
  /// Whether `save` and `saved` may run on their own thread while the run continues. `save` then
  /// overlaps only `compute` and `isDone`, so it can write directly from live memory. Files that it
  /// stages are written from a snapshot, if there is room for one, while later updates go on. The
  /// draft's steps and `saved` may overlap any call except `save` and `validate`.
  virtual bool savesInBackground() const { return false; }

  /// Called when `Schedule::reportEvery` is due.
  virtual void report(const Progress& /*progress*/) {}
  /// Called before `progress` moves on to the next epoch.
  virtual void epochEnded(const Progress& /*progress*/) {}

  /// Called when `Schedule::validateEvery` is due. It may throw `Stopped`, provided that it has
  /// recorded no score. It is then called again after the resume, before the next step.
  virtual void validate(const Progress& /*progress*/, const StopToken& /*stop*/) {}
  /// Returns true to end the run ahead of its schedule, as early stopping does. The answer must
  /// depend only on state that is saved.
  virtual bool isDone() const { return false; }
};

/// The training code that a host gives to the scheduler. The host still owns it. Except for a
/// background save, every method is called on the thread that calls `run`, and `run` throws what
/// they throw. An argument is valid during the call. A batch stays valid until its `apply` returns.
template <class Batch>
class Job : public JobBase {
 public:
  /// The first half of a step, which reads the state and writes only gradients. It should call
  /// `throwIfStopped` often. After a stop, its gradients are discarded, whether it returns or
  /// throws.
  virtual BatchSize compute(const Batch& batch, const Step& step, const StopToken& stop) = 0;
};

/// Says how a run ended. Whether it finished or was stopped, `progress` has been saved.
struct Outcome {
  Progress progress = {};
  StopReason reason = {};  ///< Its kind is `Kind::None` if the run is finished.
  /// How long this call of `run` waited for the batches that it got.
  std::chrono::steady_clock::duration waitedForData{};

  int exitStatus() const noexcept { return reason.exitStatus(); }
};

/// Returns the progress that the scheduler stored in `generation`, or nothing if there is no
/// generation. Any thread may call it. Throws `InputError` if the scheduler didn't save that
/// generation, or what the file system throws.
std::optional<Progress> savedProgress(const std::optional<Generation>& generation);

namespace detail {

/// A job and its batches, without their type.
struct Work {
  struct Computed {
    std::optional<BatchSize> size;  ///< It is empty at the end of an epoch.
    Cursor cursor;
  };

  JobBase& job;
  std::function<void()> start;
  std::function<Computed(const Step&)> computeNext;  ///< It is empty if there are to be no steps.
};

}  // namespace detail

/// Runs a job to the end of its schedule or to a stop, and saves it. It borrows `store`, `peers`
/// and `stop`. One thread at a time may use it. Concurrent runs each need their own store and
/// `StopSource`.
class Scheduler {
 public:
  Scheduler(Schedule schedule, CheckpointStore& store, StopSource& stop, LogSink log = discardLog);
  /// Makes the scheduler of one of several ranks, which must all start from the same state and
  /// progress. Only the leader has a `store`, and only it saves, validates and reports. All ranks
  /// end at the same update, with the leader's `finished` and `reason`. After a failure, they all
  /// throw errors with the same exit status: either their own error or `PeerFailed`. If another
  /// rank fails, the leader saves first.
  Scheduler(Schedule schedule, CheckpointStore* store, Peers& peers, StopSource& stop,
            LogSink log = discardLog);

  /// Starts or resumes the run. Before the call, restore the job from `store.latest()`, and pass
  /// the `savedProgress` of that generation as `resumed`. A run that was already finished returns
  /// at once and writes nothing. However the call ends, neither `job` nor `source` is used after
  /// it.
  ///
  /// Throws `InputError` if `resumed` is empty although the store has a checkpoint, or if the first
  /// epoch has no batch. Throws `Halted` if a later epoch has no batch. It also throws `SaveError`,
  /// and whatever `job` or `source` throws. After any error except `Halted`, the state may be
  /// inconsistent and is not saved, but the last checkpoint is still valid. If a background save
  /// fails, it requests a stop, and `run` throws its error. If the store has a `Mirror`, `run`
  /// waits for the last upload, and throws `NotMirrored` if that fails.
  template <class Batch>
  Outcome run(Job<Batch>& job, std::type_identity_t<BatchSource<Batch>> source,
              const std::optional<Progress>& resumed, PrefetchOptions prefetch = {}) {
    return runFrom(job, std::move(source), resumed, /*mayDisplace=*/false, prefetch);
  }

  /// Works like `run`, but starts from update 0. Its saves replace any checkpoints in the store.
  template <class Batch>
  Outcome runAfresh(Job<Batch>& job, std::type_identity_t<BatchSource<Batch>> source,
                    PrefetchOptions prefetch = {}) {
    return runFrom(job, std::move(source), std::nullopt, /*mayDisplace=*/true, prefetch);
  }

  /// Call this instead of `run` on a rank that gets its batches from the leader. At each step,
  /// `compute` waits for the rank's share and computes it. The updates in the outcome are counted
  /// from this call.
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
    std::optional<Batch> batch;  // It must live until `apply` has returned.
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
  CheckpointStore* store_;  // It is null unless this rank is the leader.
  Peers* peers_ = nullptr;
  StopSource& stop_;
  LogSink log_;
};

}  // namespace fermata
