// This file selects a GPU and turns CUDA's status codes into exceptions.

#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "fermata/log.hpp"

namespace fermata::kernels::cuda {

/// Represents one GPU, and remembers its first failure. In the methods below, `doing` completes the
/// message "failed while ...". `doing` and `cause` must be static strings. Any thread may call it.
class Device {
 public:
  /// Throws `Unavailable` if there is no such GPU.
  Device(int number, LogSink log);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  /// Logs a failure that was never thrown.
  ~Device();

  /// Returns the number of visible GPUs. It selects none of them, because that would take memory
  /// there. Throws `Unavailable` if there are none.
  static int count();

  int number() const { return number_; }
  cudaDeviceProp properties();

  /// Makes this GPU the calling thread's current device. Throws if anything has failed before.
  void enter();
  void enterToCleanUp() noexcept;

  void check(cudaError_t status, const char* doing);
  /// This is `check` for destructors. It records a failure, which the next `enter` throws.
  void checkCleanUp(cudaError_t status, const char* doing) noexcept;

  [[noreturn]] void fail(const char* doing, const char* cause);
  [[noreturn]] void failForMemory(const char* doing);
  void noteFailure(const char* doing, const char* cause) noexcept;

  /// Hold this around each call that allocates or frees, and while NCCL launches a group. Such a
  /// call may wait for the kernels of all GPUs, and keep NCCL from launching those that they await.
  [[nodiscard]] std::unique_lock<std::mutex> lockMemory() { return std::unique_lock(memoryMutex_); }
  cudaError_t allocate(void*& memory, std::size_t bytes);
  void free(void* memory, const char* doing) noexcept;

  /// Waits for memory that is only on loan. It is called when an allocation has failed.
  std::function<void()> reclaimMemory = [] {};

 private:
  Device() = default;
  int countVisible();
  std::string name() const { return "GPU " + std::to_string(number_); }
  std::string failure() const { return name() + " failed while " + doing_.load() + ": " + cause_; }

  int number_ = 0;
  std::mutex memoryMutex_;

  LogSink log_ = discardLog;
  // Only the first failure is kept. After a fault every call fails, and one report is enough.
  std::once_flag first_;
  std::atomic<const char*> doing_ = nullptr;  // This is set after `cause_`.
  const char* cause_ = nullptr;
  std::atomic<bool> reported_ = false;
};

}  // namespace fermata::kernels::cuda
