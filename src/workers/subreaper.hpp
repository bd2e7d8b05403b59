#pragma once

#include <functional>
#include <span>

// The process between a host and its child. The two talk over a socket of packets. The host sends
// `SignalRequest`s; the keeper `ChildEvent`s the start and the end of the child, and exits once it
// has no descendant left. When the host closes its end, or dies, the keeper kills them all.
namespace fermata::detail {

struct SignalRequest {
  int signal;
  int wholeTree;
};

struct ChildEvent {
  int error;        ///< Why there could be no child, or 0.
  int waitStatus;   ///< How it ended.
  int started = 0;  ///< Its id, in the first report.
};

struct SubreaperDescriptors {
  int socket;
  int input;  ///< -1 for none.
  int output;
  int errors;
};

/// For the child of a fork, with all signals blocked. Runs `body` in a child of its own.
[[noreturn]] void becomeSubreaper(SubreaperDescriptors descriptors,
                                  std::span<const int> ignoredSignals,
                                  const std::function<int()>& body);

}  // namespace fermata::detail
