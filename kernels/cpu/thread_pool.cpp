#include "kernels/cpu/thread_pool.hpp"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <optional>
#include <utility>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/address_space.hpp"
#include "kernels/cpu/cpu_backend.hpp"

namespace fermata::kernels::cpu {
namespace {

/// Sets the floating-point mode while a thread runs a kernel. Subnormal numbers are treated as
/// zero: unlikely words and decaying moments produce many, and each costs up to a hundred cycles.
class FloatMode {
#ifdef __x86_64__
 public:
  FloatMode() { _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | kSubnormalsAreZero); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kSubnormalsAreZero = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

thread_local int threadInPool = 0;

}  // namespace

struct ThreadPool::Arena {
  explicit Arena(int threads) : arena(threads) {
    detail::requireAddressSpaceForTbb();
    if (threads > availableCores()) {
      allowance.emplace(tbb::global_control::max_allowed_parallelism, threads);
    }
    if (threads > 1) arena.initialize();
  }

  std::optional<tbb::global_control> allowance;  // This allows more threads than there are cores.
  tbb::task_arena arena;
};

int availableCores() { return tbb::info::default_concurrency(); }

ThreadPool::ThreadPool(int threads, StopToken stop)
    : arena_(std::make_unique<Arena>(threads)), threads_(threads), stop_(std::move(stop)) {}

ThreadPool::~ThreadPool() = default;

int ThreadPool::thread() { return threadInPool; }

float* ThreadPool::scratch(std::size_t size) {
  if (size > scratch_.size()) scratch_.resize(size);
  return scratch_.data();
}

void ThreadPool::runPieces(std::size_t pieces, Call call, const void* context, OnStop onStop) {
  const bool checksStop = onStop == OnStop::Abandon;
  const auto runRange = [&](const tbb::blocked_range<std::size_t>& range) {
    [[maybe_unused]] const FloatMode mode;
    for (std::size_t piece = range.begin(); piece != range.end(); ++piece) {
      if (checksStop && stop_.stopRequested()) return;
      call(context, piece);
    }
  };
  const tbb::blocked_range<std::size_t> all(0, pieces);
  if (pieces > 1 && threads_ > 1) {
    const auto runShare = [&](const tbb::blocked_range<std::size_t>& range) {
      threadInPool = tbb::this_task_arena::current_thread_index();
      runRange(range);
    };
    // Every piece can be stolen, so a slow core delays the others by one piece at most.
    arena_->arena.execute([&] { tbb::parallel_for(all, runShare, tbb::simple_partitioner()); });
  } else {
    threadInPool = 0;
    runRange(all);
  }
  if (checksStop) stop_.throwIfStopped();
}

}  // namespace fermata::kernels::cpu
