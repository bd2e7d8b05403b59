#include "workers/job_processes.hpp"

#include <unistd.h>

#include <filesystem>
#include <set>
#include <string>

#include "workers/process_tree.hpp"
#include "workers/subreaper.hpp"

namespace fermata::detail {

std::vector<JobProcess> jobProcesses() {
  const pid_t self = ::getpid();
  std::vector<pid_t> strangers;  // The first process of a container adopts any orphan there.
  std::vector<JobProcess> processes;
  forEachDescendant(self, [&](const Descendant& found) {
    if (found.name == kSubreaperName) return;
    if (found.parent == self) return strangers.push_back(found.id);
    processes.push_back({found.id, found.parent, found.group, found.caught, found.blocked});
  });
  for (const pid_t stranger : strangers)
    std::erase_if(processes, [&](const JobProcess& one) { return isDescendant(stranger, one.id); });
  return processes;
}

bool isShell(pid_t id) {
  static const std::set<std::string> kShells{"sh", "bash", "dash", "zsh", "ksh", "busybox"};
  std::error_code ignored;
  return kShells.contains(
      std::filesystem::read_symlink("/proc/" + std::to_string(id) + "/exe", ignored).filename());
}

}  // namespace fermata::detail
