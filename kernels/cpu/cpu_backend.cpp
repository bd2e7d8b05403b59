// The CPU back end runs each operation at once on its thread pool, in ordinary host memory.

#include "kernels/cpu/cpu_backend.hpp"

#include <algorithm>

#include "fermata/resources.hpp"
#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/memory.hpp"

namespace fermata::kernels::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, StopToken stop)
      : pool_(threads, std::move(stop)), multipliers_(makeMultipliers(threads)) {}

  std::string kind() const override {
    return multipliers_[0].usesBlas() ? "CPU with OpenBLAS" : "CPU";
  }
  std::size_t capacity() const override { return availableMemory(); }

  std::string whyNotBfloat16(const LayerSizes& /*sizes*/) const override {
    return "the CPU computes in float32";
  }
  bool needsSegments() const override { return false; }

  void* allocate(std::size_t bytes) override { return allocateMemory(bytes).release(); }
  void release(void* memory) noexcept override { Free()(memory); }

  void upload(std::span<const std::byte> from, void* to) override {
    std::copy(from.begin(), from.end(), static_cast<std::byte*>(to));
  }

  void read(const void* from, std::size_t bytes, const ChunkVisitor& visit) override {
    visit({static_cast<const std::byte*>(from), bytes});
  }

  DeviceMemory* deviceMemory() override { return nullptr; }

  void launch(const Operation& operation) override {
    std::visit([this](const auto& op) { execute(op); }, operation);
  }

  // The pool treats subnormal numbers as zero, and the calling thread doesn't.
  void addOnHost(std::span<float> sum, std::span<const float> addend) override {
    const auto addPiece = [&](std::size_t begin, std::size_t end) {
      Backend::addOnHost(sum.subspan(begin, end - begin), addend.subspan(begin, end - begin));
    };
    pool_.forPieces(sum.size(), ThreadPool::kPieceElements, addPiece, ThreadPool::OnStop::Finish);
  }

 private:
  template <class Op>
  void execute(const Op& op) {
    if constexpr (requires { run(pool_, op); }) {
      run(pool_, op);
    } else {
      run(pool_, multipliers_, op);
    }
  }

  ThreadPool pool_;
  Multipliers multipliers_;
};

}  // namespace

std::unique_ptr<Backend> makeBackend(int threads, StopToken stop) {
  return std::make_unique<CpuBackend>(threads, std::move(stop));
}

}  // namespace fermata::kernels::cpu
