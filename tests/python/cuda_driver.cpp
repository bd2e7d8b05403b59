// Stands in for libcuda.so.1, behind NVIDIA's header, to test the Python package's copies.
//
// A device address is a host address with its top bit set, so the host can't touch it. A copy is
// made only when its stream is waited for. A call that the package mustn't make returns an error.
#include <cuda.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

struct CUctx_st {
  std::atomic<bool> wasSynchronized = false;
};
struct CUstream_st {
  std::vector<std::function<void()>> queue;
};

namespace {

constexpr CUdeviceptr kOnDevice = 1ULL << 63;
CUctx_st theContext;
thread_local int depth = 0;
std::mutex mutex;
std::map<const char*, std::size_t, std::greater<>> pinned;

bool isPinned(const void* memory, std::size_t size) {
  const std::lock_guard lock(mutex);
  const auto* start = static_cast<const char*>(memory);
  const auto found = pinned.lower_bound(start);
  return found != pinned.end() && start + size <= found->first + found->second;
}

char* onHost(CUdeviceptr address) {
  return reinterpret_cast<char*>(address ^ kOnDevice);  // NOLINT(performance-no-int-to-ptr)
}

CUresult queueCopy(void* to, const void* from, std::size_t size, CUstream stream, bool isValid) {
  if (std::getenv("FERMATA_FAIL_COPIES") != nullptr) return CUDA_ERROR_ILLEGAL_ADDRESS;
  if (depth == 0 || !theContext.wasSynchronized) return CUDA_ERROR_INVALID_CONTEXT;
  if (stream == nullptr || !isValid) return CUDA_ERROR_INVALID_VALUE;
  stream->queue.emplace_back([=] { std::memcpy(to, from, size); });
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice* device, int card) {
  *device = card;
  return card == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  *context = &theContext;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return context == &theContext && depth++ == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  --depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  theContext.wasSynchronized = true;
  return depth > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemHostAlloc(void** memory, std::size_t size, unsigned flags) {
  if (depth == 0 || flags != CU_MEMHOSTALLOC_PORTABLE) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(mutex);
  if (::posix_memalign(memory, 4096, size) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  pinned[static_cast<char*>(*memory)] = size;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  *stream = new CUstream_st;
  return depth > 0 && flags == CU_STREAM_NON_BLOCKING ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return queueCopy(to, onHost(from), size, stream, isPinned(to, size));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t size, CUstream stream) {
  return queueCopy(onHost(to), from, size, stream, isPinned(from, size));
}

CUresult cuStreamSynchronize(CUstream stream) {
  for (const auto& copy : stream->queue) copy();
  stream->queue.clear();
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
