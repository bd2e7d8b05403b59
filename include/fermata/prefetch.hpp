// Builds batches in the background ahead of their use, and delivers them in a repeatable order.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "fermata/stop.hpp"

namespace fermata {

/// A position in the data, which names the next batch to be delivered. All three numbers count from
/// 0.
struct Cursor {
  std::uint64_t epoch = 0;
  std::uint64_t window = 0;
  std::uint64_t batch = 0;  ///< The index of the batch within its window.

  bool operator==(const Cursor&) const = default;
};

/// A part of an epoch that is read, shuffled and sorted together, and then cut into batches. If
/// batches are independent of each other, one window can be the whole epoch.
template <class Batch>
struct Window {
  std::size_t batches = 0;
  /// Builds one batch. It is called on several of oneTBB's threads at once, so it should not block.
  std::function<Batch(std::size_t batch, const StopToken&)> build = {};
};

/// Opens a window, or returns nothing after the epoch's last window. It is called in order on its
/// own thread. So it may block, provided that it uses the token's waits.
///
/// For an exact resume, the batches must depend only on epoch, window and batch. Long loops here
/// and in `build` should call `throwIfStopped`; whatever they return after a stop is discarded.
template <class Batch>
using BatchSource = std::function<std::optional<Window<Batch>>(
    std::uint64_t epoch, std::uint64_t window, const StopToken&)>;

/// Makes a source for a host whose batches are independent. Each epoch has `batchesPerEpoch`
/// batches, which `build(epoch, batch)` makes. The source owns `build`, and calls it under the same
/// rules as `Window::build`.
template <class Build, class Batch = std::invoke_result_t<const Build&, std::uint64_t, std::size_t>>
BatchSource<Batch> indexedBatches(std::size_t batchesPerEpoch, Build build) {
  return [batchesPerEpoch, shared = std::make_shared<const Build>(std::move(build))](
             std::uint64_t epoch, std::uint64_t window,
             const StopToken& /*stop*/) -> std::optional<Window<Batch>> {
    if (window > 0) return std::nullopt;
    return Window<Batch>{batchesPerEpoch,
                         [shared, epoch](std::size_t batch, const StopToken& /*stop*/) {
                           return (*shared)(epoch, batch);
                         }};
  };
}

struct PrefetchOptions {
  std::size_t capacity = 16;  ///< At most this many batches are ready or being built.
  int threads = 0;  ///< At most this many threads build at once. 0 means one for each usable CPU.
};

namespace detail {

/// Implements `Prefetcher` without the batch type, which keeps oneTBB out of the host's includes.
class PrefetchQueue {
 public:
  using Item = std::shared_ptr<void>;

  PrefetchQueue(BatchSource<Item> source, Cursor start, const StopToken& stop,
                PrefetchOptions options);
  ~PrefetchQueue();

  /// Returns null at the end of an epoch.
  Item next();
  Cursor cursor() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace detail

/// Builds batches ahead of their use, and delivers them in order, epoch after epoch. The batches of
/// a window are built in parallel. `Batch` need only be movable. One thread at a time may call the
/// prefetcher. It owns the source, and whatever the source refers to must outlive it. The
/// destructor stops the background work and waits for it, but doesn't stop the run.
template <class Batch>
class Prefetcher {
 public:
  /// Starts work at once. Throws `std::invalid_argument` for a capacity of 0 or a negative thread
  /// count, `std::system_error` if it can't get a thread or a descriptor, or `std::bad_alloc`.
  Prefetcher(BatchSource<Batch> source, Cursor start, const StopToken& stop,
             PrefetchOptions options = {})
      : queue_(eraseType(std::move(source)), start, stop, options) {}

  /// Waits for the next batch. At the end of each epoch, one call returns nothing. After a stop it
  /// throws `Stopped`. An exception from the source is thrown in place of the batch that failed,
  /// and again on every later call.
  std::optional<Batch> next() {
    const Item item = queue_.next();
    if (!item) return std::nullopt;
    return std::move(*static_cast<Batch*>(item.get()));
  }

  /// Returns the position just after the last result of `next`. Record it once that batch is
  /// applied.
  Cursor cursor() const { return queue_.cursor(); }

 private:
  using Item = detail::PrefetchQueue::Item;

  static BatchSource<Item> eraseType(BatchSource<Batch> source) {
    return [source = std::move(source)](std::uint64_t epoch, std::uint64_t index,
                                        const StopToken& stop) -> std::optional<Window<Item>> {
      std::optional<Window<Batch>> window = source(epoch, index, stop);
      if (!window) return std::nullopt;
      return Window<Item>{window->batches, [build = std::move(window->build)](
                                               std::size_t batch, const StopToken& token) {
                            return Item(std::make_shared<Batch>(build(batch, token)));
                          }};
    };
  }

  detail::PrefetchQueue queue_;
};

}  // namespace fermata
