#include "kernels/cpu/backend.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "kernels/cpu/blas.hpp"
#include "kernels/cpu/run.hpp"

namespace fermata::kernels::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, StopToken stop) : team_(threads, std::move(stop)) { setUpBlas(threads); }

  std::string kind() const override { return "CPU"; }
  std::size_t capacity() const override {
    return ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  }

  void* allocate(std::size_t bytes) override {
    // Huge pages make large arrays quicker to fault in, to stride through, and to free on a stop.
    constexpr std::size_t kHugePage = std::size_t{2} << 20;
    constexpr std::size_t kCacheLine = 64;
    const bool large = bytes >= kHugePage;
    void* memory = nullptr;
    if (::posix_memalign(&memory, large ? kHugePage : kCacheLine, bytes) != 0) {
      throw std::bad_alloc();
    }
    if (large) ::madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
  }

  void release(void* memory) noexcept override { std::free(memory); }

  void upload(std::span<const std::byte> from, void* to) override {
    std::copy(from.begin(), from.end(), static_cast<std::byte*>(to));
  }

  void read(const void* from, std::size_t bytes, const ChunkVisitor& visit) override {
    visit({static_cast<const std::byte*>(from), bytes});
  }

  void launch(const Operation& operation) override {
    std::visit([this](const auto& op) { run(team_, op); }, operation);
  }

 private:
  Team team_;
};

}  // namespace

std::unique_ptr<Backend> makeBackend(int threads, StopToken stop) {
  return std::make_unique<CpuBackend>(threads, std::move(stop));
}

}  // namespace fermata::kernels::cpu
