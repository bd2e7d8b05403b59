// Runs loops in parallel. This is the only part of the component that calls oneTBB.

#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace fermata::detail {

class TaskPool {
 public:
  /// At most `threads` threads run at once, including the caller. 0 means one for each usable CPU.
  explicit TaskPool(int threads);
  ~TaskPool();

  /// Runs `body(i)` for each i below `count`, and returns when all are done. The caller takes part,
  /// so the work goes on even while oneTBB's workers are all busy elsewhere. `body` must not throw.
  void forEach(std::size_t count, const std::function<void(std::size_t)>& body);

 private:
  struct Arena;
  std::unique_ptr<Arena> arena_;
};

}  // namespace fermata::detail
