// This file computes matrix products with OpenBLAS, which is loaded only when it is needed. As it
// loads, OpenBLAS starts a thread for each CPU, and each thread maps 128 MiB. Under a limit on
// address space, it retries that for ever.
#include "kernels/cpu/openblas.hpp"

#include <cblas.h>
#include <dlfcn.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <future>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/address_space.hpp"

namespace fermata::kernels::cpu {
namespace {

template <class Pointer>
Pointer loaded(void* found) {
  if (found != nullptr) return reinterpret_cast<Pointer>(found);
  const char* cause = ::dlerror();
  throw std::runtime_error(std::string("OpenBLAS can't be loaded (") +
                           (cause != nullptr ? cause : "") + "): install libopenblas0-pthread");
}

bool addressSpaceIsLimited() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

void requireRoomFor(int buffers) {
  if (!detail::hasAddressSpace(buffers * (std::size_t{129} << 20))) {
    throw std::runtime_error(
        "OpenBLAS needs 128 MiB of address space for each thread, and twice that for itself; raise "
        "ulimit -v, or lower --cpu-threads");
  }
}

/// Loads OpenBLAS while pinned to one CPU. The library counts the CPUs of the thread that loads it,
/// and starts no threads if there is only one.
void* loadOnOneCpu() {
  // The library's code is smaller than one buffer, and newer releases map a buffer as they load.
  if (addressSpaceIsLimited()) requireRoomFor(2);
  const int cpu = std::max(::sched_getcpu(), 0);
  std::vector<cpu_set_t> mask(cpu / CPU_SETSIZE + 1);
  CPU_SET(cpu % CPU_SETSIZE, &mask.back());
  ::sched_setaffinity(0, mask.size() * sizeof(cpu_set_t), mask.data());
  // Try the library found at build time first, because the system may have installed another build
  // under the plain name.
  void* library = ::dlopen(FERMATA_OPENBLAS_FOLDER "/libopenblas.so.0", RTLD_NOW);
  return loaded<void*>(library != nullptr ? library : ::dlopen("libopenblas.so.0", RTLD_NOW));
}

struct OpenBlas {
  template <class Function>
  Function* find(const char* name) const {
    return loaded<Function*>(::dlsym(library, name));
  }

  void* library = std::async(std::launch::async, loadOnOneCpu).get();
  decltype(cblas_sgemm)* multiply = find<decltype(cblas_sgemm)>("cblas_sgemm");
};

const OpenBlas& openBlas() {
  static const OpenBlas kLoaded;
  return kLoaded;
}

/// Each thread that calls OpenBLAS needs a 128 MiB buffer too. OpenBLAS keeps the buffers that are
/// allocated here, and reuses them.
void reserveBuffers(int threads) {
  requireRoomFor(threads);
  std::vector<void*> buffers(threads);
  for (void*& buffer : buffers) buffer = openBlas().find<void*(int)>("blas_memory_alloc")(0);
  for (void* buffer : buffers) openBlas().find<void(void*)>("blas_memory_free")(buffer);
}

}  // namespace

void setUpBlas(int threads) {
  // Debian can swap the builds under one library name, and the serial one returns wrong products
  // when several threads call it.
  const int build = openBlas().find<int()>("openblas_get_parallel")();
  if (build == OPENBLAS_OPENMP || (build == OPENBLAS_SEQUENTIAL && threads > 1)) {
    throw std::runtime_error(
        "the OpenBLAS that was loaded is not the pthread build: install libopenblas0-pthread");
  }
  openBlas().find<void(int)>("openblas_set_num_threads")(1);
  if (addressSpaceIsLimited()) reserveBuffers(threads);
}

void multiplyByBlas(const Product& product) {
  const auto& [size, a, b, c, cStride, accumulate, bias] = product;
  if (bias != nullptr) {
    for (int r = 0; r < size.rows; ++r) std::copy_n(bias, size.cols, c + r * cStride);
  }
  const auto form = [](Operand operand) { return operand.transposed ? CblasTrans : CblasNoTrans; };
  openBlas().multiply(CblasRowMajor, form(a), form(b), size.rows, size.cols, size.depth, 1, a.data,
                      static_cast<int>(a.stride), b.data, static_cast<int>(b.stride),
                      accumulate || bias != nullptr ? 1 : 0, c, static_cast<int>(cStride));
}

}  // namespace fermata::kernels::cpu
