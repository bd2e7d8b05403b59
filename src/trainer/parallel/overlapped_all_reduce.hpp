// Sums the gradients of all ranks' GPUs, bucket by bucket, while the backward pass goes on.

#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "trainer/parallel/device_all_reduce.hpp"

namespace fermata::trainer {

/// A thread of its own queues the transfers, so that NCCL's calls hold up no thread that launches
/// operations. It takes the buckets in their fixed order, so all ranks make the same calls.
class OverlappedAllReduce {
 public:
  /// `copies` are borrowed, and are the devices from number `first` on, of all `devices` that the
  /// connected `link` has.
  OverlappedAllReduce(const std::vector<const Parameters*>& copies,
                      std::vector<GradientRange> buckets, std::unique_ptr<kernels::RankLink> link,
                      std::size_t first, std::size_t devices);

  /// Calls `compute`, which must announce every bucket of every copy, and returns once each copy
  /// holds the sum. If it throws, as `compute` or the link does, it has abandoned the transfers.
  void run(const std::function<void()>& compute);
  /// Says that all the work on a copy's next bucket is queued. Any thread may call it.
  void announceBucket(std::size_t copy);

 private:
  void sumBuckets();

  std::vector<GradientRange> buckets_;
  DeviceAllReduce allReduce_;
  std::unique_ptr<kernels::RankLink> link_;  // It must end before the memory of `allReduce_`.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::size_t> announced_;  // The number of final buckets of each copy.
  bool cancelled_ = false;
};

}  // namespace fermata::trainer
