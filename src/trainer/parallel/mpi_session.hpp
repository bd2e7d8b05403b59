#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "cli/reporter.hpp"
#include "trainer/ranks/rank_group.hpp"

namespace fermata::trainer {

struct RankConfig {
  bool mpi = true;
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
};

/// How long a rank that is stopped while it starts waits for the others, before it exits alone.
inline constexpr std::chrono::seconds kGraceOfStartingRanks{8};

/// The process as one of the ranks that a launcher has started, if it is. Starting MPI takes a
/// third of a second, so a process that is alone doesn't. It borrows what it is given.
class MpiSession {
 public:
  MpiSession(StopSource& stop, const Reporter& reporter) : stop_(stop), reporter_(reporter) {}

  /// Waits for the others. If they don't come, it ends the process: with `statusOfStop` soon after
  /// a stop, and otherwise with 1. It then logs `pendingError`. Only the first call counts.
  void join(const RankConfig& config, const std::function<int()>& statusOfStop,
            const std::string& pendingError = "");

  /// Null for a process that is alone.
  RankGroup* ranks() const { return ranks_.get(); }
  bool follows() const { return ranks_ && !ranks_->leads(); }

  /// These two give the status that all exit with. An error is logged once, by rank 0.
  int leave(int status);
  int leaveAfterError(int status, const std::string& message);

 private:
  StopSource& stop_;
  const Reporter& reporter_;
  bool asked_ = false;
  std::unique_ptr<RankGroup> ranks_;
};

/// For the log, if Slurm has started several tasks that MPI can't join.
std::string remarkOnLoneTasks();

}  // namespace fermata::trainer
