#include "kernels/cuda/device.hpp"

#include <utility>

#include "kernels/cuda/cuda_errors.hpp"

namespace fermata::kernels::cuda {
namespace {

std::string versionName(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace

int Device::count() { return Device().countVisible(); }

int Device::countVisible() {
  int count = 0;  // A failed call doesn't write the count.
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    int driver = 0;
    if (status == cudaErrorStubLibrary || cudaDriverGetVersion(&driver) != cudaSuccess ||
        driver == 0) {
      throw NoGpu("no NVIDIA driver is installed");
    }
    throw Unavailable("the NVIDIA driver is for CUDA " + versionName(driver) +
                      ", and this program needs " + versionName(CUDART_VERSION / 1000 * 1000));
  }
  if (status != cudaErrorNoDevice) check(status, "starting the driver");
  if (count == 0) throw NoGpu("no GPU is visible");
  return count;
}

Device::Device(int number, LogSink log) : number_(number), log_(std::move(log)) {
  if (const int count = countVisible(); number >= count) {
    throw NoGpu(count == 1 ? "only GPU 0 is visible"
                           : "only GPUs 0 to " + std::to_string(count - 1) + " are visible");
  }

  enter();
}

Device::~Device() {
  try {
    if (doing_ != nullptr && !reported_) log_(LogLevel::Warning, failure());
  } catch (const std::exception&) {
    // Logging failed, and there is no other way to report it.
  }
}

cudaDeviceProp Device::properties() {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, number_), "telling its properties");
  return properties;
}

void Device::enter() {
  if (doing_ != nullptr) fail(doing_, cause_);
  check(cudaSetDevice(number_), "being selected");
}

void Device::enterToCleanUp() noexcept { checkCleanUp(cudaSetDevice(number_), "being selected"); }

cudaError_t Device::allocate(void*& memory, std::size_t bytes) {
  const auto lock = lockMemory();
  return cudaMalloc(&memory, bytes);
}

void Device::free(void* memory, const char* doing) noexcept {
  const auto lock = lockMemory();
  checkCleanUp(cudaFree(memory), doing);
}

void Device::check(cudaError_t status, const char* doing) {
  switch (status) {
    case cudaSuccess: return;
    case cudaErrorMemoryAllocation: failForMemory(doing);
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      noteFailure(doing, cudaGetErrorString(status));
      reported_ = true;
      throw Unavailable("this program has no kernels that " + name() + " and its driver can run");
    default: fail(doing, cudaGetErrorString(status));
  }
}

void Device::checkCleanUp(cudaError_t status, const char* doing) noexcept {
  if (status != cudaSuccess) noteFailure(doing, cudaGetErrorString(status));
}

void Device::fail(const char* doing, const char* cause) {
  noteFailure(doing, cause);
  reported_ = true;
  throw Failure(failure());
}

void Device::failForMemory(const char* doing) {
  noteFailure(doing, "out of memory");
  reported_ = true;
  throw OutOfMemory(name() + " is out of memory");
}

void Device::noteFailure(const char* doing, const char* cause) noexcept {
  std::call_once(first_, [&] {
    cause_ = cause;
    doing_ = doing;
  });
}

}  // namespace fermata::kernels::cuda
