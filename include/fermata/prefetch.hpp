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

/// A place in the data: the next batch to be delivered. All three count from 0.
struct Cursor {
  std::uint64_t epoch = 0;
  std::uint64_t window = 0;
  std::uint64_t batch = 0;  ///< Within the window.

  bool operator==(const Cursor&) const = default;
};

/// A stretch of an epoch that is read, shuffled and sorted as one, and then cut into batches. Where
/// batches are independent of each other, one window can be the whole epoch.
template <class Batch>
struct Window {
  std::size_t batches = 0;
  /// Assembles one batch. Called on oneTBB's threads, several at once, so it should not block.
  std::function<Batch(std::size_t batch, const StopToken&)> build = {};
};

/// Opens a window, or returns nothing past the epoch's last. Called in order on a thread of its
/// own, so it may block, provided that it waits through the token.
///
/// For an exact resume, the batches must depend only on epoch, window and batch. Long loops here
/// and in `build` should call `throwIfStopped`; whatever they return after a stop is discarded.
template <class Batch>
using BatchSource = std::function<std::optional<Window<Batch>>(
    std::uint64_t epoch, std::uint64_t window, const StopToken&)>;

/// The source of a host whose batches are independent: each epoch has `batchesPerEpoch`, which
/// `build(epoch, batch)` makes. The source owns `build`, and calls it as it would `Window::build`.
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
  std::size_t capacity = 16;  ///< The most batches that are built or being built ahead.
  int threads = 0;            ///< The most that build at once; 0 for each CPU that may be used.
};

namespace detail {

/// `Prefetcher` without the batch type, which keeps oneTBB out of the host's includes.
class PrefetchQueue {
 public:
  using Item = std::shared_ptr<void>;

  PrefetchQueue(BatchSource<Item> source, Cursor start, const StopToken& stop,
                PrefetchOptions options);
  ~PrefetchQueue();

  /// Null at the end of an epoch.
  Item next();
  Cursor cursor() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace detail

/// Builds batches ahead of their use, those of a window in parallel, and delivers them in order,
/// epoch after epoch. `Batch` need only be movable. One thread at a time may call it. It owns the
/// source, and what that refers to must outlive it. The destructor stops the background work,
/// without stopping the run, and waits for it.
template <class Batch>
class Prefetcher {
 public:
  /// Starts work at once. Throws `std::invalid_argument` for a capacity of 0 or a negative thread
  /// count, `std::system_error` if it can have no thread or descriptor, or `std::bad_alloc`.
  Prefetcher(BatchSource<Batch> source, Cursor start, const StopToken& stop,
             PrefetchOptions options = {})
      : queue_(eraseType(std::move(source)), start, stop, options) {}

  /// Waits for the next batch, and returns nothing, once, at the end of each epoch. After a stop it
  /// throws `Stopped`. An exception from the source is thrown here when its turn comes, and again
  /// on every later call.
  std::optional<Batch> next() {
    const Item item = queue_.next();
    if (!item) return std::nullopt;
    return std::move(*static_cast<Batch*>(item.get()));
  }

  /// The place just after what `next` last returned. Record it once that batch is applied.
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
