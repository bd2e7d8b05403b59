// ThreadSanitizer can't see the synchronisation inside a system's libtbb. So this file holds
// nothing but the calls into libtbb, and is compiled without instrumentation. It declares the two
// hand-overs that oneTBB guarantees: caller to task, and task to caller. The bodies of tasks are
// still checked, also against each other. libtbb's use of its own memory, which several pools
// share, is not checked.
#include "prefetch/task_pool.hpp"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <utility>

#ifdef FERMATA_ANNOTATE_FOR_TSAN
#include <sanitizer/tsan_interface.h>

// The sanitizer's runtime has these functions, but no header declares them. They also cover reads.
extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);
#endif

#include "base/address_space.hpp"
#include "fermata/resources.hpp"

namespace fermata::detail {
namespace {

struct HandOver {
#ifdef FERMATA_ANNOTATE_FOR_TSAN
  void give() { __tsan_release(this); }
  void take() { __tsan_acquire(this); }
#else
  void give() {}
  void take() {}
#endif
};

/// Declares, for its scope, whether the calling thread is in libtbb's code or in ours.
class InTbb {
 public:
  explicit InTbb(bool inside) : before_(set(inside)) {}
  InTbb(const InTbb&) = delete;
  InTbb& operator=(const InTbb&) = delete;
  ~InTbb() { set(before_); }

 private:
  static bool set(bool inside) {
#ifdef FERMATA_ANNOTATE_FOR_TSAN
    thread_local bool present = false;
    if (inside != present)
      (inside ? AnnotateIgnoreWritesBegin : AnnotateIgnoreWritesEnd)(__FILE__, __LINE__);
    return std::exchange(present, inside);
#else
    return inside;
#endif
  }

  bool before_;
};

int usableThreads(int threads) {
  const int wanted = threads > 0 ? threads : static_cast<int>(availableResources().cpus.size());
  return std::min(wanted, tbb::info::default_concurrency());
}

}  // namespace

struct TaskPool::Arena : tbb::task_arena {
  using task_arena::task_arena;
};

TaskPool::TaskPool(int threads) {
  const InTbb library(true);
  arena_ = std::make_unique<Arena>(usableThreads(threads));
  requireAddressSpaceForTbb();
  arena_->initialize();
}

TaskPool::~TaskPool() {
  const InTbb library(true);
  arena_.reset();
}

void TaskPool::forEach(std::size_t count, const std::function<void(std::size_t)>& body) {
  HandOver fork;
  HandOver join;
  // Tasks draw their index from a counter, so that work starts in the order in which it is wanted.
  std::atomic<std::size_t> next{0};
  fork.give();
  const InTbb library(true);
  arena_->execute([&] {
    tbb::parallel_for(
        std::size_t{0}, count,
        [&](std::size_t /*task*/) {
          const InTbb ours(false);
          fork.take();
          body(next++);
          join.give();
        },
        tbb::simple_partitioner());
  });
  join.take();
}

}  // namespace fermata::detail
