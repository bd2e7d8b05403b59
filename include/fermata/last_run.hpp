// Records in a store how the last process that used it ended, for `fermata status`.
//
// The record is the file last-run.yml. It is not part of a checkpoint, because a run's state must
// not show how often the run was stopped.

#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "fermata/checkpoint.hpp"
#include "fermata/time_limit.hpp"

namespace fermata {

struct LastRun {
  static constexpr const char* kFileName = "last-run.yml";

  std::string host;
  std::uint64_t process = 0;
  /// How the process ended, in words. It is empty while the process trains, and after a kill.
  std::string ending;
  /// The time of the slowest save, for the next process's `TimeLimitPlanner`. 0 if it is unknown.
  std::chrono::milliseconds saveTime{0};
  /// The update at which the run had finished. It is set only while a finished run is being trained
  /// further.
  std::optional<std::uint64_t> goesBeyond;
  /// The id of the generation with which the run finished, or 0 if that is not recorded.
  std::uint64_t generation = 0;

  /// Whether `ending` says that the run is finished.
  bool isFinished() const {
    return ending.starts_with("reached the end") || ending.starts_with("stopped early");
  }
};

/// Returns nothing if the store has no valid record. Any thread may call it.
std::optional<LastRun> readLastRun(FileSystem& files, const Path& store);
/// Writes the record, with the host name and id of the calling process. A failure to write is
/// ignored.
void writeLastRun(FileSystem& files, const Path& store, const LastRun& record);

/// Keeps the record up to date for this process. It borrows the store and the planner, and is for
/// one thread at a time. It writes nothing to a read-only store.
class RunRecorder {
 public:
  /// With a `planner`, the record also gets its `saveTime`.
  explicit RunRecorder(const CheckpointStore& store, const TimeLimitPlanner* planner = nullptr);

  /// The record that an earlier process left, with this one's changes to `goesBeyond`.
  const LastRun& earlier() const { return earlier_; }
  void setGoesBeyond(std::optional<std::uint64_t> update) { earlier_.goesBeyond = update; }

  /// Call it before training, so that the record can show a kill. Only the first call writes.
  void recordStart();
  bool hasStarted() const { return started_; }

  /// Call one of these at the end. A `reason` of `Kind::None` means that the run is finished.
  void recordEnd(StopReason reason) const;
  void recordEnd(const std::string& ending) const { write(ending, 0); }
  void recordFailure(const std::exception& error) const;

 private:
  void write(const std::string& ending, std::uint64_t generation) const;

  const CheckpointStore& store_;
  const TimeLimitPlanner* planner_;
  LastRun earlier_;
  bool started_ = false;
};

}  // namespace fermata
