#pragma once

namespace fermata::detail {

/// A descriptor that is readable from `notify` until `clear`. Unlike a condition variable, it can
/// be set from a signal handler, and waited for together with others.
class Wakeup {
 public:
  Wakeup();
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup();

  /// Async-signal-safe, and leaves errno alone.
  void notify() const noexcept;
  void clear() const noexcept;
  /// For the child of a fork, which would otherwise share the descriptor with its parent.
  void detachFromParent() noexcept;

  int descriptor() const noexcept { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace fermata::detail
