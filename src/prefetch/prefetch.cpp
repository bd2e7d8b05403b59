#include "fermata/prefetch.hpp"

#include <algorithm>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "prefetch/task_pool.hpp"
#include "stop/wakeup.hpp"

namespace fermata::detail {

/// A ring of slots between a reader thread and the consumer. The reader opens windows, reserves
/// slots in order, and has the task pool fill them in any order.
class PrefetchQueue::Impl {
 public:
  Impl(BatchSource<Item> source, Cursor start, const StopToken& stop, PrefetchOptions options)
      : source_(std::move(source)),
        stop_(stop),
        pool_(options.threads),
        slots_(options.capacity),
        cursor_(start),
        reader_([this, start] { read(start); }) {}

  ~Impl() {
    stop_.requestStop();
    reader_.join();
  }

  Item next() {
    std::unique_lock lock(mutex_);
    Slot& slot = slots_[delivered_ % slots_.size()];
    // Once the reader has failed, no more slots are filled, not even those that it has reserved.
    await(lock, slotFilled_, [&] { return slot.filled || readerError_; });
    if (!slot.filled) std::rethrow_exception(readerError_);
    if (slot.error) std::rethrow_exception(slot.error);

    cursor_ = slot.after;
    Item item = std::exchange(slot, {}).item;
    ++delivered_;
    if (freeSlots() == refillAt()) slotsFreed_.notify();
    return item;
  }

  Cursor cursor() const { return cursor_; }

 private:
  /// Holds a batch or an error. A filled slot with neither marks the end of an epoch.
  struct Slot {
    bool filled = false;
    Item item;
    std::exception_ptr error;
    Cursor after;
  };

  struct Reservation {
    std::uint64_t first;
    std::size_t count;
  };

  std::size_t freeSlots() const { return slots_.size() - (reserved_ - delivered_); }
  /// Slots are refilled half a ring at a time, so that there is work to share among threads.
  std::size_t refillAt() const { return (slots_.size() + 1) / 2; }

  template <class Condition>
  void await(std::unique_lock<std::mutex>& lock, const Wakeup& wakeup, Condition holds) {
    for (stop_.token().throwIfStopped(); !holds(); stop_.token().throwIfStopped()) {
      lock.unlock();
      if (stop_.token().waitReadable(wakeup.descriptor())) wakeup.clear();
      lock.lock();
    }
  }

  Reservation reserve(std::size_t wanted) {
    std::unique_lock lock(mutex_);
    await(lock, slotsFreed_, [&] { return freeSlots() >= refillAt(); });
    const Reservation reservation{reserved_, std::min(wanted, freeSlots())};
    reserved_ += reservation.count;
    return reservation;
  }

  void fill(std::uint64_t position, Slot slot) {
    const std::lock_guard lock(mutex_);
    slots_[position % slots_.size()] = std::move(slot);
    if (position == delivered_) slotFilled_.notify();
  }

  // Work that saw the stop may have returned early, with half a batch or a false end of the epoch.
  // Such a result does no harm in a slot. The flag was set before the slot was filled, and `next`
  // checks the flag and the slot under the same lock.
  void buildWindow(const Window<Item>& window, Cursor at) {
    while (at.batch < window.batches) {
      const Reservation reservation = reserve(window.batches - at.batch);
      pool_.forEach(reservation.count, [&](std::size_t i) {
        if (stop_.token().stopRequested()) return;
        Slot slot{.filled = true, .after = {at.epoch, at.window, at.batch + i + 1}};
        try {
          slot.item = window.build(at.batch + i, stop_.token());
        } catch (...) {
          slot.error = std::current_exception();
        }
        fill(reservation.first + i, std::move(slot));
      });
      at.batch += reservation.count;
    }
  }

  void read(Cursor at) noexcept {
    std::exception_ptr error;
    try {
      while (!stop_.token().stopRequested()) {
        if (const auto window = source_(at.epoch, at.window, stop_.token())) {
          buildWindow(*window, at);
          at = {at.epoch, at.window + 1, 0};
        } else {
          at = {at.epoch + 1, 0, 0};
          fill(reserve(1).first, {.filled = true, .after = at});
        }
      }
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    readerError_ = std::move(error);
    slotFilled_.notify();
  }

  const BatchSource<Item> source_;
  StopSource stop_;
  TaskPool pool_;
  Wakeup slotFilled_;
  Wakeup slotsFreed_;

  std::mutex mutex_;  // Guards the four members below.
  std::vector<Slot> slots_;
  std::uint64_t reserved_ = 0;
  std::uint64_t delivered_ = 0;
  std::exception_ptr readerError_;

  Cursor cursor_;       // Only the consumer uses it.
  std::thread reader_;  // It comes last, so that all it uses exists when it starts.
};

PrefetchQueue::PrefetchQueue(BatchSource<Item> source, Cursor start, const StopToken& stop,
                             PrefetchOptions options) {
  if (options.capacity == 0 || options.threads < 0) {
    throw std::invalid_argument(
        "prefetch needs a capacity above 0 and a thread count of 0 or more");
  }
  impl_ = std::make_unique<Impl>(std::move(source), start, stop, options);
}

PrefetchQueue::~PrefetchQueue() = default;

PrefetchQueue::Item PrefetchQueue::next() { return impl_->next(); }

Cursor PrefetchQueue::cursor() const { return impl_->cursor(); }

}  // namespace fermata::detail
