#pragma once

#include <sys/types.h>

#include <functional>
#include <string_view>

namespace fermata::detail {

struct Descendant {
  pid_t id;
  pid_t group;
  std::string_view name;
};

/// As far as /proc tells. Like the next, it allocates nothing.
bool isDescendant(pid_t ancestor, pid_t id);

/// Shows the living descendants of `ancestor`, as far as /proc tells of them. It allocates nothing,
/// so the child of a fork may call it.
void forEachDescendant(pid_t ancestor, const std::function<void(const Descendant&)>& visit);

}  // namespace fermata::detail
