// Finds the descendants of a process, as far as /proc shows them. Nothing here allocates memory, so
// the child of a fork may call it.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string_view>

namespace fermata::detail {

struct Descendant {
  pid_t id;
  pid_t parent;
  pid_t group;
  std::string_view name;
  std::uint64_t caught;  ///< Masks of signals, as in proc(5).
  std::uint64_t blocked;
};

/// Whether a signal has suspended the process.
bool isSuspended(pid_t id);

bool isDescendant(pid_t ancestor, pid_t id);

/// Calls `visit` for each living descendant of `ancestor`.
void forEachDescendant(pid_t ancestor, const std::function<void(const Descendant&)>& visit);

}  // namespace fermata::detail
