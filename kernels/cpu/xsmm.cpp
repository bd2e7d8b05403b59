// This file generates and caches kernels for small matrix products. It uses only libxsmm's code
// generator, because the library's run-time part would start before `main`, lock 10 MB of memory,
// and leave a file in /tmp.
#include "kernels/cpu/xsmm.hpp"

#include <libxsmm_cpuid.h>
#include <libxsmm_generator.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string>

namespace fermata::kernels::cpu::xsmm {
namespace {

/// The header of a generated kernel. The code follows it, in memory that is never writable and
/// executable at the same time.
struct alignas(64) Entry {
  Shape shape;
  const Entry* next;

  Kernel kernel() const { return reinterpret_cast<Kernel>(const_cast<Entry*>(this + 1)); }
};

int architecture() {
  static const int id = libxsmm_cpuid();
  return id;
}

/// Copies the code into executable memory. Returns null if the system forbids that.
const Entry* install(const Entry& header, const libxsmm_generated_code& code) {
  const std::size_t bytes = sizeof(Entry) + code.code_size;
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  auto* entry = new (memory) Entry(header);
  std::memcpy(static_cast<void*>(entry + 1), code.generated_code, code.code_size);
  if (::mprotect(memory, bytes, PROT_READ | PROT_EXEC) == 0) return entry;
  ::munmap(memory, bytes);
  return nullptr;
}

/// Generates a kernel. Only one thread at a time may call this.
const Entry* generate(const Entry& header) {
  const Shape& s = header.shape;
  libxsmm_descriptor_blob blob;
  const libxsmm_gemm_descriptor* descriptor = libxsmm_sgemm_descriptor_init(
      &blob, s.cols, s.rows, s.depth, s.bStride, s.aStride, s.cStride, 1, s.accumulate ? 1 : 0,
      s.transposeA ? LIBXSMM_GEMM_FLAG_TRANS_B : LIBXSMM_GEMM_FLAG_NONE,
      LIBXSMM_GEMM_PREFETCH_NONE);

  constexpr unsigned kMachineCode = 2;
  static std::array<char, 128 << 10> buffer;
  libxsmm_generated_code code{.generated_code = buffer.data(),
                              .buffer_size = buffer.size(),
                              .code_type = kMachineCode,
                              .arch = static_cast<unsigned>(architecture())};
  libxsmm_generator_gemm_kernel(&code, descriptor);
  if (code.last_error != 0) {
    throw std::runtime_error(std::string("libxsmm failed: ") + libxsmm_strerror(code.last_error));
  }
  return install(header, code);
}

const Entry* find(const Entry* entry, const Shape& shape) {
  while (entry != nullptr && entry->shape != shape) entry = entry->next;
  return entry;
}

/// Finds or generates the kernel for `shape`. The hash table's chains grow only at their heads, so
/// a lookup needs no lock.
const Entry* entryFor(const Shape& shape) {
  constexpr int kHashBits = 12;
  static std::array<std::atomic<const Entry*>, 1 << kHashBits> chains;
  static std::mutex generating;

  std::uint32_t hash = 0;
  for (const int part :
       {shape.rows, shape.cols, shape.depth, shape.aStride, shape.bStride, shape.cStride}) {
    hash = (hash + static_cast<std::uint32_t>(part)) * 0x9E3779B1U;
  }
  std::atomic<const Entry*>& chain = chains[hash >> (32 - kHashBits)];
  if (const Entry* entry = find(chain, shape)) return entry;

  const std::scoped_lock lock(generating);
  if (const Entry* entry = find(chain, shape)) return entry;
  const Entry* entry = generate({shape, chain});
  if (entry != nullptr) chain = entry;
  return entry;
}

}  // namespace

int registerColumns() {
  if (architecture() < LIBXSMM_X86_AVX2) return 0;
  if (entryFor({1, 1, 1, 1, 1, 1, false, false}) == nullptr) return 0;
  return 4 * libxsmm_cpuid_vlen32(architecture());
}

Kernel kernelFor(const Shape& shape) {
  const Entry* entry = entryFor(shape);
  if (entry == nullptr) throw std::runtime_error("can't make the code of a product executable");
  return entry->kernel();
}

}  // namespace fermata::kernels::cpu::xsmm
