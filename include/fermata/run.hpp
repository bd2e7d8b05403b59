// Makes a host's own training loop safe to preempt, with one object that is asked once after each
// update. It owns the signal handlers, the store, the limits, background saves and the ranks'
// votes.

#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "fermata/checkpoint.hpp"
#include "fermata/mirror.hpp"
#include "fermata/notices.hpp"
#include "fermata/signals.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

/// A count or a time of 0 means "never".
struct RunOptions {
  /// Save after each multiple of this many updates, and when this much time has passed since the
  /// last save began. If the save before is still being written, the new one starts after it.
  std::uint64_t saveEvery = 0;
  std::chrono::milliseconds saveInterval = std::chrono::minutes(15);
  /// Also save at each multiple of this many updates, and keep that checkpoint for good.
  std::uint64_t keepEvery = 0;

  /// Stop early enough to have saved within this time. Slurm's end time is a limit too, unless this
  /// is set to 0.
  std::optional<std::chrono::milliseconds> timeLimit = {};
  Path stopFile = {};  ///< Stop once this file exists.
  /// End the process within this time of a stop, with status 74 if the save can't make it.
  std::chrono::milliseconds grace{0};
  /// Leave this empty if the process has its own `SignalHandlers`, or calls `requestStop` itself.
  std::optional<SignalPolicy> signals = SignalPolicy{};

  /// About how many bytes this rank saves. A new run then prepares the memory for its first
  /// snapshot, and checks the disk's space. A resumed run knows the size without this.
  std::uint64_t stateBytes = 0;
  Ranks ranks = {};
  LogSink log = discardLog;  ///< It also takes the place of `store.log`.
  StoreOptions store = {};

  /// With a `destination`, checkpoints are copied there, and a start on an empty disk fetches them.
  MirrorOptions mirror = {};
  /// With a `cloud`, its preemption notice stops the run. `grace` takes the place of its own.
  NoticeOptions notices = {};
};

/// One thread at a time may use a run, and `save` and `load` are called on that thread. With
/// several ranks, each makes the same calls in the same order, and saves and loads its own files.
///
/// Every call throws `SaveError`, what `save` throws, or `PeerFailed` if another rank has failed.
/// The last checkpoint is then still valid, and later calls throw the same error. The call that
/// ends a run throws `NotMirrored` if the last checkpoint doesn't reach the mirror.
class Run {
 public:
  /// Adds the state to a draft, in files of any name except "scheduler.yml". Memory that it stages
  /// must stay valid until the call that has caused the save returns.
  using Save = std::function<void(Draft&)>;
  /// Restores all of the state. It is called again if the generation turns out to be damaged.
  using Load = std::function<void(const Generation&)>;

  /// Locks `folder`, and calls `load` with its newest intact checkpoint, if it has any. Throws
  /// `Stopped`, or as `CheckpointStore`, its `resume`, `Mirror` and `NoticeWatcher` do.
  Run(Path folder, Save save, const Load& load, RunOptions options = {});
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  /// Waits for a background save and its upload, but starts none: without `finish`, the state is in
  /// doubt.
  ~Run();

  /// Counts an update, and starts a save if one is due. Returns false after a stop, once the state
  /// is saved. The host must then make no more updates.
  [[nodiscard]] bool afterUpdate();
  /// Works like `afterUpdate`, but counts no update. Call it after other work that has changed the
  /// state and is worth keeping, such as a validation.
  [[nodiscard]] bool afterOtherWork();
  /// Call it when the loop has ended, between two updates. It saves anything that is new, and
  /// returns the exit status: 0, unless there has been a stop.
  [[nodiscard]] int finish();

  /// The number of updates so far, in this process and before it.
  std::uint64_t updates() const;
  /// The run's stop flag, for long work and for `requestStop` and `requestSave`. If that work
  /// throws `Stopped` between two updates, catch it and call `finish`.
  StopSource& stop();
  /// Returns the run's mirror, or null if it has none.
  Mirror* mirror();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
