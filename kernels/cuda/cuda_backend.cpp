// The CUDA back end sends each operation to a kernel or to cuBLAS, on one stream of one GPU.

#include "kernels/cuda/cuda_backend.hpp"

#include <optional>
#include <utility>

#include "kernels/cuda/blas.hpp"
#include "kernels/cuda/blas_lt.hpp"
#include "kernels/cuda/checkpoint_copies.hpp"
#include "kernels/cuda/cost.hpp"
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/device.hpp"
#include "kernels/cuda/gpu.hpp"
#include "kernels/cuda/transfers.hpp"

namespace fermata::kernels::cuda {
namespace {

std::string whyNotTensorCores(Device& device, const cudaDeviceProp& properties) {
  constexpr int kOldest = 80;
  if (10 * properties.major < kOldest) {
    return "bfloat16 needs a card of compute capability 8.0, and this one has " +
           std::to_string(properties.major) + "." + std::to_string(properties.minor);
  }
  cudaFuncAttributes kernel{};
  device.check(cudaFuncGetAttributes(&kernel, flashKernel()), "loading a kernel");
  if (kernel.ptxVersion >= kOldest) return "";
  return "this program was built with CMAKE_CUDA_ARCHITECTURES below 80, which have no bfloat16";
}

class CudaBackend final : public Gpu {
 public:
  CudaBackend(int device, StopToken stop, const LogSink& log)
      : stop_(std::move(stop)),
        device_(device, log),
        queue_(device_),
        transfers_(device_, queue_.stream()),
        copies_(device_, queue_.stream()) {
    device_.reclaimMemory = [this] { copies_.awaitSnapshots(stop_); };
  }

  ~CudaBackend() override { drain(); }

  /// Loads the kernels and libraries. Each step is slow and can't be interrupted, so the stop flag
  /// is checked between them.
  void start(bool fp16) {
    // If the GPU can't run the kernels, find out now, while the caller can still choose the CPU.
    launch(FillUniform{{queue_.scratch().array<float>(1), 1, 1}});
    blas_.emplace(device_, queue_.stream().get(), fp16);
    stop_.throwIfStopped();
    const cudaDeviceProp properties = device_.properties();
    name_ = properties.name;
    capacity_ = properties.totalGlobalMem;
    multiprocessors_ = properties.multiProcessorCount;
    whyNotTensorCores_ = whyNotTensorCores(device_, properties);
    if (fp16 && whyNotTensorCores_.empty()) blasLt_.emplace(device_, queue_.stream().get());
    stop_.throwIfStopped();
  }

  const StopToken& stop() const override { return stop_; }
  Device& device() override { return device_; }
  Queue& queue() override { return queue_; }

  std::string kind() const override { return name_; }
  std::size_t capacity() const override { return capacity_; }

  std::string whyNotBfloat16(const LayerSizes& sizes) const override {
    if (!whyNotTensorCores_.empty()) return whyNotTensorCores_;
    const auto refusal = [](const std::string& rule, int size) {
      return "bfloat16 needs " + rule + ", not " + std::to_string(size);
    };
    const int head = sizes.width / sizes.heads;
    if (head != 32 && head != 64 && head != 128)
      return refusal("attention heads of width 32, 64 or 128", head);
    if (sizes.width > kMaxNormColumns)
      return refusal("a model of width " + std::to_string(kMaxNormColumns) + " at most",
                     sizes.width);
    if (sizes.feedForwardWidth % 8 != 0)
      return refusal("a feed-forward width that is a multiple of 8", sizes.feedForwardWidth);
    return "";
  }
  bool needsSegments() const override { return true; }

  void* allocate(std::size_t bytes) override {
    device_.enter();
    return cuda::deviceMemory(device_, bytes).release();
  }

  void release(void* memory) noexcept override {
    drain();
    device_.free(memory, "freeing memory");
  }

  void upload(std::span<const std::byte> from, void* to) override {
    device_.enter();
    transfers_.upload(from, to);
  }

  void read(const void* from, std::size_t bytes, const ChunkVisitor& visit) override {
    device_.enter();
    transfers_.read(from, bytes, visit);
  }

  DeviceMemory* deviceMemory() override { return &copies_; }

  void launch(const Operation& operation) override {
    device_.enter();
    std::visit([this](const auto& op) { admit(op); }, operation);
  }

 private:
  template <class Op>
  void admit(const Op& op) {
    queue_.makeRoom(estimateTime(costOf(op), multiprocessors_));
    if (!ignoresStop(op)) stop_.throwIfStopped();
    enqueue(op);
  }
  void admit(const MatmulPair& op) {
    admit(op.first);
    admit(op.second);
  }

  void enqueue(Matmul op) {
    if (op.bias != nullptr && op.c.type == Type::Float32) {
      copyBias(queue_, static_cast<const float*>(std::exchange(op.bias, nullptr)), op.c);
      op.accumulate = true;
    }
    op.a.type == Type::Float32 ? blas_->multiply(op) : blasLt_.value().multiply(op);
  }
  void enqueue(const auto& op) { run(queue_, op); }

  void drain() noexcept {
    device_.enterToCleanUp();
    queue_.stream().drain();
    transfers_.drain();
  }

  StopToken stop_;
  Device device_;
  Queue queue_;
  Transfers transfers_;
  CheckpointCopies copies_;
  std::optional<Blas> blas_;
  std::optional<BlasLt> blasLt_;
  std::string name_;
  std::string whyNotTensorCores_;
  int multiprocessors_ = 1;
  std::size_t capacity_ = 0;
};

}  // namespace

std::unique_ptr<Backend> open(const Config& config, const StopToken& stop, const LogSink& log) {
  stop.throwIfStopped();
  auto backend = std::make_unique<CudaBackend>(config.device, stop, log);
  backend->start(config.fp16);
  return backend;
}

int countGpus() { return Device::count(); }

}  // namespace fermata::kernels::cuda
