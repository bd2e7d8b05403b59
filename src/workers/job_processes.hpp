// Lists the processes that this process's worker groups run, and how each treats signals.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace fermata::detail {

struct JobProcess {
  pid_t id;
  pid_t parent;
  pid_t group;
  std::uint64_t caught;   ///< A mask of signals, in which the lowest bit is signal 1.
  std::uint64_t blocked;  ///< The same, for its first thread.

  bool catches(int signal) const { return (caught >> (signal - 1) & 1) != 0; }
  bool blocks(int signal) const { return (blocked >> (signal - 1) & 1) != 0; }
};

/// Returns all processes below this process's subreapers, but not the subreapers themselves.
std::vector<JobProcess> jobProcesses();

/// Whether the process runs one of the usual shells.
bool isShell(pid_t id);

}  // namespace fermata::detail
