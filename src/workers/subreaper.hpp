// Runs the subreaper, which is the process between a host and its child.
//
// The host and the subreaper talk over a packet socket. The host sends `SignalRequest`s. The
// subreaper sends a `ChildEvent` when the child starts and when it ends, and exits once it has no
// descendant left. When the host closes its end or dies, the subreaper kills all its descendants.

#pragma once

#include <functional>
#include <span>

namespace fermata::detail {

/// What `ps` shows. Only the subreaper of a child that has started has this name.
inline constexpr const char* kSubreaperName = "keeper";

struct SignalRequest {
  int signal;
  int wholeTree;
};

struct ChildEvent {
  int error;        ///< The errno if the child couldn't be started, or else 0.
  int waitStatus;   ///< How the child ended, as `waitpid` reports it.
  int started = 0;  ///< The child's id, in the first event.
};

struct SubreaperDescriptors {
  int socket;
  int input;  ///< It is -1 if the child has no input.
  int output;
  int errors;
};

/// Call it in the child of a fork, with all signals blocked. It runs `body` in a child of its own.
[[noreturn]] void becomeSubreaper(SubreaperDescriptors descriptors,
                                  std::span<const int> ignoredSignals,
                                  const std::function<int()>& body);

}  // namespace fermata::detail
