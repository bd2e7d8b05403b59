#include "checkpoint/lanes.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>

namespace fermata::detail {

// A disk needs several requests at a time, however few CPUs there are.
int lanesFor(const LaneOptions& options, bool inMemory) {
  const auto cpus = static_cast<int>(std::thread::hardware_concurrency());
  return options.lanes > 0 ? options.lanes
                           : std::clamp(cpus / options.ranksOnMachine, inMemory ? 1 : 8, 16);
}

void runLanes(std::size_t lanes, const std::function<bool()>& turn) {
  std::atomic<bool> failed = false;
  std::exception_ptr error;
  const auto lane = [&] {
    try {
      while (!failed && turn()) {
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  };
  std::vector<std::thread> others;
  others.reserve(lanes);
  try {
    while (others.size() + 1 < lanes) others.emplace_back(lane);
  } catch (const std::exception&) {
    // There is no memory or no permission for another thread.
  }
  lane();
  for (std::thread& other : others) other.join();
  if (error) std::rethrow_exception(error);
}

void forEachInLanes(std::size_t count, int lanes, const StopToken& stop,
                    const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  runLanes(std::min<std::size_t>(count, lanes), [&] {
    const std::size_t index = next++;
    if (index >= count) return false;
    stop.throwIfStopped();
    work(index);
    return true;
  });
}

std::shared_ptr<std::byte> mapMemory(std::size_t size) {
  constexpr std::size_t kLargePage = std::size_t{2} << 20;
  const bool large = size >= kLargePage;
  const std::size_t mapped = large ? size + kLargePage : size + 1;
  void* start = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  ::madvise(start, mapped, MADV_WIPEONFORK);
  void* aligned = start;
  if (std::size_t room = mapped; large) {
    ::madvise(start, mapped, MADV_HUGEPAGE);
    std::align(kLargePage, size, aligned, room);
  }
  return {static_cast<std::byte*>(aligned), [=](std::byte*) { ::munmap(start, mapped); }};
}

BufferPool::Buffer BufferPool::take() {
  std::unique_lock lock(mutex_);
  if (!free_.empty()) {
    Buffer buffer(free_.back(), {this});
    free_.pop_back();
    return buffer;
  }
  lock.unlock();
  auto memory = device_ != nullptr ? device_->allocateBuffer(size_) : mapMemory(size_);
  lock.lock();
  free_.reserve(all_.size() + 1);  // Giving a buffer back must not throw.
  return {all_.emplace_back(std::move(memory)).get(), {this}};
}

void BufferPool::GiveBack::operator()(std::byte* buffer) const noexcept {
  const std::lock_guard lock(pool->mutex_);
  pool->free_.push_back(buffer);
}

void DevicesInUse::add(DeviceMemory* device) {
  if (device == nullptr || std::ranges::count(devices_, device) > 0) return;
  device->synchronize();
  devices_.push_back(device);
}

}  // namespace fermata::detail
