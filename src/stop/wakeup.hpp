// Wraps an eventfd, with which a thread or a signal handler wakes a thread that waits in `poll`.

#pragma once

#include "base/descriptor.hpp"

namespace fermata::detail {

/// A descriptor that is readable from `notify` until `clear`. Unlike a condition variable, it can
/// be set from a signal handler, and waited for together with other descriptors.
///
/// The child of a fork shares the descriptor, so the object is disabled there. Neither process
/// wakes the other.
class Wakeup {
 public:
  Wakeup();

  /// This is async-signal-safe, and doesn't change errno.
  void notify() const noexcept;
  void clear() const noexcept;
  /// Gives the child of a fork a descriptor of its own.
  void detachFromParent() noexcept;

  /// While the object is disabled, this returns a negative number, which `poll` ignores.
  int descriptor() const noexcept;

 private:
  Descriptor descriptor_;
  pid_t owner_;
};

}  // namespace fermata::detail
