#include "trainer/parallel/overlapped_all_reduce.hpp"

#include <algorithm>
#include <future>
#include <utility>

namespace fermata::trainer {

OverlappedAllReduce::OverlappedAllReduce(const std::vector<const Parameters*>& copies,
                                         std::vector<GradientRange> buckets,
                                         std::unique_ptr<kernels::RankLink> link, std::size_t first,
                                         std::size_t devices)
    : buckets_(std::move(buckets)),
      allReduce_(copies, *link, first, devices),
      link_(std::move(link)),
      announced_(copies.size()) {}

void OverlappedAllReduce::run(const std::function<void()>& compute) {
  std::ranges::fill(announced_, 0);
  std::future<void> summing = std::async(std::launch::async, [this] { sumBuckets(); });
  try {
    compute();
  } catch (...) {
    link_->abandon();
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
    changed_.notify_one();
    throw;  // The future waits for its thread.
  }
  summing.get();
}

void OverlappedAllReduce::announceBucket(std::size_t copy) {
  const std::lock_guard lock(mutex_);
  ++announced_[copy];
  changed_.notify_one();
}

// A stop reaches the wait below through `compute`, which then throws.
void OverlappedAllReduce::sumBuckets() try {
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return cancelled_ || std::ranges::min(announced_) > bucket; });
      if (cancelled_) return;
    }
    link_->followBackends();
    allReduce_.run(buckets_[bucket]);
  }
  link_->await();
} catch (...) {
  link_->abandon();
  throw;
}

}  // namespace fermata::trainer
