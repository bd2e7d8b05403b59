#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace fermata::detail {

/// The component's one door to oneTBB.
class TaskPool {
 public:
  /// At most `threads` run at once, the caller among them; 0 leaves it to oneTBB.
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
