#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <mutex>
#include <string>

#include "fermata/log.hpp"

namespace fermata::kernels::cuda {

/// One GPU, and the one place where statuses become errors. `doing` completes "failed while". It
/// and `cause` must be static. Any thread may call it.
class Device {
 public:
  /// Throws `Unavailable` if there is no such GPU.
  Device(int number, LogSink log);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  /// Logs a failure that was never thrown.
  ~Device();

  /// How many are visible. It selects none, which would take memory there. Throws `Unavailable` for
  /// 0.
  static int count();

  int number() const { return number_; }
  cudaDeviceProp properties();

  /// Makes it the calling thread's device. Throws if anything has failed before.
  void enter();
  void enterToCleanUp() noexcept;

  void check(cudaError_t status, const char* doing);
  /// For destructors: leaves a failure for `enter` to throw.
  void checkCleanUp(cudaError_t status, const char* doing) noexcept;

  [[noreturn]] void fail(const char* doing, const char* cause);
  [[noreturn]] void failForMemory(const char* doing);
  void noteFailure(const char* doing, const char* cause) noexcept;

 private:
  Device() = default;
  int countVisible();
  std::string name() const { return "GPU " + std::to_string(number_); }
  std::string failure() const { return name() + " failed while " + doing_.load() + ": " + cause_; }

  int number_ = 0;

  LogSink log_ = discardLog;
  // The first failure. After a fault every call fails, and one report is enough.
  std::once_flag first_;
  std::atomic<const char*> doing_ = nullptr;  // Set after `cause_`.
  const char* cause_ = nullptr;
  std::atomic<bool> reported_ = false;
};

}  // namespace fermata::kernels::cuda
