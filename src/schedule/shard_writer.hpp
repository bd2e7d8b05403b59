// Makes the saves of a `Run`. Each rank writes its own files, and the leader commits them.

#pragma once

#include <optional>

#include "fermata/run.hpp"
#include "fermata/schedule.hpp"
#include "fermata/time_limit.hpp"
#include "schedule/background_save.hpp"

namespace fermata::detail {

/// The writer's threads never talk to other ranks. Instead, the run's votes say when every shard is
/// written, and the leader then commits. It borrows all that it is given. All ranks must make the
/// same calls, except for the `const` ones, `prepare` and `isBusy`. They throw as `together` does.
class ShardWriter {
 public:
  struct Parts {
    const RunOptions& options;
    const Run::Save& save;
    CheckpointStore& store;
    StopSource& stop;
    TimeLimitPlanner& planner;
    SaveClock& clock;
  };

  ShardWriter(const Parts& parts, const std::optional<Progress>& saved);
  ~ShardWriter();

  /// Removes what a stop has left, and gets a snapshot's memory ready, until a save needs the
  /// thread.
  void prepare(std::uint64_t stateBytes);
  /// Whether this rank is still writing or committing. Throws the error of a save that has failed.
  bool isBusy();
  /// Whether this rank has no time to write a newer state than the one under way.
  bool isOutOfTime() const;
  /// Call it when a vote has found no rank busy. Returns whether the last save is complete.
  bool advance();

  /// Notes that the state is no longer that of the last save, even if its progress is.
  void noteChange() { hasChanged_ = true; }
  /// Returns once the state may change again.
  void start(const Progress& progress);
  /// Overtakes any save that is under way, unless a rank is `outOfTime`.
  void saveLast(const Progress& progress, bool outOfTime);

 private:
  /// The stage of the last save, which is the same on all ranks.
  enum class Stage { Done, WritingShards, Committing };

  void fill(const Progress& progress, const std::function<void()>& next);
  void write(const StopToken& abandoned);
  void agreeOnWritingTime();
  void commit();
  bool leads() const { return ranks_.rank == 0; }

  Parts parts_;
  const Ranks& ranks_;
  Stage stage_ = Stage::Done;
  std::optional<Progress> started_;
  bool hasChanged_ = false;
  // The save's thread uses these.
  Progress committed_;
  std::optional<Draft> draft_;
  bool draftIsOpen_ = false;
  BackgroundSave background_;
};

}  // namespace fermata::detail
