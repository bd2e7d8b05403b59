#include "kernels/cuda/backend.hpp"

#include <optional>
#include <utility>

#include "kernels/cuda/device.hpp"
#include "kernels/cuda/gpu.hpp"
#include "kernels/cuda/run.hpp"
#include "kernels/cuda/transfers.hpp"

namespace fermata::kernels::cuda {
namespace {

class CudaBackend final : public Gpu {
 public:
  CudaBackend(int device, StopToken stop, const LogSink& log)
      : stop_(std::move(stop)),
        device_(device, log),
        queue_(device_),
        transfers_(device_, queue_.stream(), Transfers::Use::BothWays),
        reads_(device_, queue_.stream(), Transfers::Use::ToHost) {}

  ~CudaBackend() override { drain(); }

  /// No step of this can be interrupted, and each is slow.
  void start(bool fp16) {
    // A card that can't run the kernels is to be found now, while the CPU is still a choice.
    launch(FillUniform{{queue_.scratch<float>(1), 1, 1}});
    blas_.emplace(device_, queue_.stream().get(), fp16);
    stop_.throwIfStopped();
    const cudaDeviceProp properties = device_.properties();
    make_ = properties.name;
    capacity_ = properties.totalGlobalMem;
  }

  const StopToken& stop() const override { return stop_; }
  Device& device() override { return device_; }
  Stream& stream() override { return queue_.stream(); }

  std::string kind() const override { return make_; }
  std::size_t capacity() const override { return capacity_; }

  void* allocate(std::size_t bytes) override {
    device_.enter();
    return deviceMemory(device_, bytes).release();
  }

  void release(void* memory) noexcept override {
    drain();
    device_.checkCleanUp(cudaFree(memory), "freeing memory");
  }

  void upload(std::span<const std::byte> from, void* to) override {
    device_.enter();
    transfers_.upload(from, to);
  }

  void read(const void* from, std::size_t bytes, const ChunkVisitor& visit) override {
    device_.enter();
    reads_.read(from, bytes, visit);
  }

  void download(const void* from, std::span<std::byte> to) override {
    device_.enter();
    transfers_.read(from, to.size(), copyingTo(to));
  }

  void launch(const Operation& operation) override {
    device_.enter();
    queue_.makeRoom();
    if (!std::holds_alternative<Adam>(operation)) stop_.throwIfStopped();
    std::visit([this](const auto& op) { enqueue(op); }, operation);
  }

 private:
  void enqueue(const Matmul& op) { run(queue_, *blas_, op); }
  void enqueue(const MatmulPair& op) {
    enqueue(op.first);
    queue_.makeRoom();
    stop_.throwIfStopped();
    enqueue(op.second);
  }
  void enqueue(const auto& op) { run(queue_, op); }

  void drain() noexcept {
    device_.enterToCleanUp();
    queue_.stream().drain();
    transfers_.drain();
    reads_.drain();
  }

  StopToken stop_;
  Device device_;
  Queue queue_;
  Transfers transfers_;
  Transfers reads_;  // So that a save shares no buffer with the step beside it.
  std::optional<Blas> blas_;
  std::string make_;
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
