#include "tools/drill/freezer.hpp"

#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "workers/process_tree.hpp"

namespace fermata::tools {

Freezer::~Freezer() {
  disarm();
  continueAll();
}

void Freezer::cover(const std::vector<detail::JobProcess>& processes) {
  constexpr std::size_t kMostGroups = 12;  // A user has 128 instances by default.
  members_.clear();
  for (const detail::JobProcess& process : processes) {
    members_.push_back(process.id);
    // A process may have joined a group that is not the job's.
    if (groups_.contains(process.group) || groups_.size() == kMostGroups ||
        !detail::isDescendant(::getpid(), process.group))
      continue;
    auto watch = std::make_unique<FolderWatch>(folder_, /*withReads=*/false);
    ::fcntl(watch->descriptor(), F_SETSIG, SIGSTOP);
    ::fcntl(watch->descriptor(), F_SETOWN, -process.group);
    ::fcntl(watch->descriptor(), F_SETFL, O_ASYNC | O_NONBLOCK);
    groups_[process.group] = std::move(watch);
  }
}

bool Freezer::isHolding() const { return std::ranges::any_of(members_, detail::isSuspended); }

bool Freezer::resume(bool held) {
  for (const auto& [group, watch] : groups_) {
    if (!watch->take().empty() && !signalled_) signalled_ = Clock::now();
  }
  // The process that stands still may be one that `cover` has not seen.
  if (held || (signalled_ && Clock::now() - *signalled_ > std::chrono::milliseconds(10))) {
    signalled_.reset();
    continueAll();
  }
  return signalled_.has_value();
}

void Freezer::disarm() {
  for (const auto& [group, watch] : groups_) ::fcntl(watch->descriptor(), F_SETFL, O_NONBLOCK);
}

void Freezer::continueAll() const {
  for (const auto& [group, watch] : groups_) {
    // Once a group is empty, another job may get its id.
    if (::fcntl(watch->descriptor(), F_GETOWN) != 0) ::kill(-group, SIGCONT);
  }
}

}  // namespace fermata::tools
