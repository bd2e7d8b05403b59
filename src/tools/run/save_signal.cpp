#include "tools/run/save_signal.hpp"

#include <algorithm>
#include <csignal>

#include "workers/job_processes.hpp"
#include "workers/process_tree.hpp"

namespace fermata::tools {
namespace {

bool survivesSaveSignal(const detail::JobProcess& process, bool hasChildren) {
  // With a trap for EXIT, bash catches every fatal signal, runs that trap, and dies. No script sets
  // a trap for SIGVTALRM.
  if (process.catches(SIGUSR1)) return !process.catches(SIGVTALRM) || !detail::isShell(process.id);
  // A program may block it, to read it on a thread. A parent blocks all signals while it forks.
  return process.blocks(SIGUSR1) && !hasChildren && !detail::isShell(process.id);
}

}  // namespace

std::size_t passOnSaveSignal() {
  const std::vector<detail::JobProcess> processes = detail::jobProcesses();
  std::vector<pid_t> handlers;
  for (const detail::JobProcess& process : processes) {
    const bool hasChildren =
        std::ranges::count(processes, process.id, &detail::JobProcess::parent) > 0;
    if (survivesSaveSignal(process, hasChildren)) handlers.push_back(process.id);
  }
  std::size_t reached = 0;
  for (const pid_t id : handlers) {
    // A trap ends a shell's `wait`, and with that most scripts. Its trainer needs no forwarding.
    const auto isBelow = [&](pid_t other) { return detail::isDescendant(id, other); };
    if (detail::isShell(id) && std::ranges::any_of(handlers, isBelow)) continue;
    if (::kill(id, SIGUSR1) == 0) ++reached;
  }
  return reached;
}

}  // namespace fermata::tools
