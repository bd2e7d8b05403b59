// Works out how much work each signal of a round has cost.
//
// A save counts only if the restart reads it. The work since the newest file that it reads is lost.

#pragma once

#include <map>
#include <set>

#include "tools/drill/slot.hpp"

namespace fermata::tools {

/// What a signal in mid-run has cost.
struct LostWork {
  SentSignal signal;
  Seconds time{0};
  bool saved = false;       ///< The restart went on from a file that was written after the signal.
  int ticks = 0;            ///< Those between that file and the signal.
  bool wasPruning = false;  ///< The job was still removing an old checkpoint.
  std::vector<std::string> lastLines;
};

/// What the rounds learn of a job's checkpoints.
struct CheckpointHabits {
  std::set<std::string> patterns;  ///< Of the files and numbered folders that restarts have read.
  std::uint64_t size = 0;          ///< Of the largest periodic file that a finished job reads.
  bool mayResumeUnseen = false;    ///< A restart has kept work without reading a whole file.
  std::vector<LostWork> losses;
};

/// It borrows the profile and the habits.
class WorkLedger {
 public:
  WorkLedger(Path folder, const JobProfile& profile, CheckpointHabits& habits)
      : folder_(std::move(folder)), profile_(profile), habits_(habits) {}

  /// Call it after each start.
  void record(const Slot& slot);

  /// The share of the whole work that should have been kept so far. It grows past 1 if the job
  /// repeats work that it had saved.
  double keptShare() const { return keptShare_; }
  bool hasCheckpoint() const { return hasCheckpoint_; }
  bool wasWrittenByStop(const std::string& path) const;

  /// Whether a start that has got this far should have read a checkpoint, and has not.
  bool ignoresCheckpoint(const Trace& trace) const;
  /// The share of the whole work that a start has done.
  double shareOf(const Slot& slot) const;
  /// Whether a start has done as much as an undisturbed run, or nearly.
  bool didAllWork(const Slot& slot) const;

 private:
  struct Write {
    int start;
    Seconds time;
    bool isWhole;
    bool followsStop;
    bool isInPlace;
    bool wasOpenAtSignal;
  };
  using Save = std::pair<std::string, Write>;
  struct Interruption {
    int start;
    LostWork loss;  // Its time is all the work of that start.
    double share;
    std::vector<Seconds> ticks;
  };

  const Write* writeOf(std::string path) const;
  std::vector<Save> savesRead(const Trace& trace) const;
  bool isSideFile(const Save& file, const std::vector<Save>& others) const;
  Interruption interruptionOf(const Slot& slot) const;
  void settle(const Trace& restart);
  void noteWrites(const Slot& slot);
  void noteSizes();

  Path folder_;
  const JobProfile& profile_;
  CheckpointHabits& habits_;
  int starts_ = 0;
  int ticks_ = 0;
  std::map<std::string, Write> writes_;
  std::map<std::string, std::uintmax_t> sizes_;  // As the last start has left the files.
  std::optional<Write> newest_;
  std::optional<Interruption> open_;
  double keptShare_ = 0;
  bool hasCheckpoint_ = false;
};

}  // namespace fermata::tools
