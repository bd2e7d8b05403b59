// Makes the process one of the ranks that mpirun or srun has started, if it is one.

#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "cli/reporter.hpp"
#include "fermata/rank_group.hpp"

namespace fermata::trainer {

struct RankConfig {
  bool mpi = true;
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
};

/// How long a rank that is stopped while it starts waits for the others, before it exits alone.
inline constexpr std::chrono::seconds kGraceOfStartingRanks{8};

/// Starting MPI takes a third of a second, so a process that is alone doesn't start it. The object
/// borrows what it is given.
class MpiSession {
 public:
  MpiSession(StopSource& stop, const Reporter& reporter)
      : stop_(stop), reporter_(reporter), ranks_(std::in_place, stop) {}

  /// Waits for the other ranks. If they don't come, it logs `pendingError` and ends the process:
  /// with `statusOfStop` soon after a stop, and otherwise with 1. Only the first call has any
  /// effect.
  void join(const RankConfig& config, const std::function<int()>& statusOfStop,
            const std::string& pendingError = "");

  /// It is a group of one until `join` has found other ranks.
  RankGroup& ranks() { return *ranks_; }

  /// Returns the status that all ranks exit with.
  int leave(int status);
  /// Has rank 0 log the error, and then calls `leave`.
  int leaveAfterError(int status, const std::string& message);

 private:
  StopSource& stop_;
  const Reporter& reporter_;
  bool asked_ = false;
  std::optional<RankGroup> ranks_;
};

/// Starts MPI, once for a process. It waits for all ranks, and can't be interrupted. Throws
/// `InputError` in a build without MPI.
std::unique_ptr<Transport> openMpi();

/// Returns a line for the log if Slurm has started several tasks that MPI can't join, or else an
/// empty text.
std::string remarkOnLoneTasks();

}  // namespace fermata::trainer
