#pragma once

#include "base/descriptor.hpp"

namespace fermata::detail {

/// A descriptor that is readable from `notify` until `clear`. Unlike a condition variable, it can
/// be set from a signal handler, and waited for together with others.
///
/// The child of a fork shares the descriptor, so there it is inert: neither process wakes the
/// other.
class Wakeup {
 public:
  Wakeup();

  /// Async-signal-safe, and leaves errno alone.
  void notify() const noexcept;
  void clear() const noexcept;
  /// Gives the child of a fork a descriptor of its own.
  void detachFromParent() noexcept;

  /// Negative, which `poll` ignores, while inert.
  int descriptor() const noexcept;

 private:
  Descriptor descriptor_;
  pid_t owner_;
};

}  // namespace fermata::detail
