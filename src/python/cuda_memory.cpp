#include "python/cuda_memory.hpp"

#include <dlfcn.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

namespace fermata::python {
namespace {

using Handle = void*;  // The driver's CUcontext or CUstream.
constexpr unsigned kStreamIsNonBlocking = 1;
constexpr unsigned kPinnedForAllCards = 1;

/// The types of `arguments` must be exactly those in cuda.h.
template <class... Arguments>
void callDriver(const char* name, Arguments... arguments) {
  static void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = driver == nullptr ? nullptr : ::dlsym(driver, name);
  if (function == nullptr) throw std::runtime_error(std::string("libcuda.so.1 has no ") + name);
  if (const int error = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...))
    throw std::runtime_error(name + (" failed with CUDA error " + std::to_string(error)));
}

/// Makes a context the thread's current one. The thread may be the one that trains, on another
/// card.
class CurrentContext {
 public:
  explicit CurrentContext(Handle context) { callDriver("cuCtxPushCurrent_v2", context); }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    try {
      Handle popped = nullptr;
      callDriver("cuCtxPopCurrent_v2", &popped);
    } catch (...) {
      // The call before this one has reported the same failure.
    }
  }
};

/// Streams and buffers are kept for the next save, since freeing pinned memory waits for the whole
/// card. No snapshot is made on the card, whose free memory PyTorch's allocator counts on.
class CudaMemory final : public DeviceMemory {
 public:
  explicit CudaMemory(int card) {
    int device = 0;
    callDriver("cuInit", 0U);
    callDriver("cuDeviceGet", &device, card);
    callDriver("cuDevicePrimaryCtxRetain", &context_, device);
  }

  void synchronize() override {
    const CurrentContext current(context_);
    callDriver("cuCtxSynchronize");
  }

  std::shared_ptr<std::byte> allocateBuffer(std::size_t size) override {
    void* buffer = nullptr;
    const std::lock_guard lock(mutex_);
    if (const auto found = idleBuffers_.lower_bound(size); found != idleBuffers_.end()) {
      size = found->first;
      buffer = idleBuffers_.extract(found).mapped();
    } else {
      const CurrentContext current(context_);
      callDriver("cuMemHostAlloc", &buffer, size, kPinnedForAllCards);
    }
    return {static_cast<std::byte*>(buffer), [this, size](std::byte* idle) {
              const std::lock_guard returning(mutex_);
              idleBuffers_.emplace(size, idle);
            }};
  }

  void download(const void* from, std::span<std::byte> to) override {
    copy("cuMemcpyDtoHAsync_v2", static_cast<void*>(to.data()), devicePointer(from), to.size());
  }

  void upload(Bytes from, void* to) override {
    copy("cuMemcpyHtoDAsync_v2", devicePointer(to), static_cast<const void*>(from.data()),
         from.size());
  }

 private:
  static unsigned long long devicePointer(const void* address) {
    return reinterpret_cast<std::uintptr_t>(address);
  }

  template <class To, class From>
  void copy(const char* function, To to, From from, std::size_t size) {
    const CurrentContext current(context_);
    Handle stream = takeStream();
    callDriver(function, to, from, size, stream);
    callDriver("cuStreamSynchronize", stream);
    const std::lock_guard lock(mutex_);
    idleStreams_.push_back(stream);
  }

  Handle takeStream() {
    Handle stream = nullptr;
    const std::lock_guard lock(mutex_);
    if (idleStreams_.empty()) {
      callDriver("cuStreamCreate", &stream, kStreamIsNonBlocking);
    } else {
      stream = idleStreams_.back();
      idleStreams_.pop_back();
    }
    return stream;
  }

  Handle context_ = nullptr;
  std::mutex mutex_;
  std::vector<Handle> idleStreams_;
  std::multimap<std::size_t, void*> idleBuffers_;
};

}  // namespace

DeviceMemory& cudaMemory(int card) {
  static std::mutex mutex;
  static auto& cards = *new std::map<int, CudaMemory>;  // A save may be under way at `exit`.
  const std::lock_guard lock(mutex);
  return cards.try_emplace(card, card).first->second;
}

}  // namespace fermata::python
