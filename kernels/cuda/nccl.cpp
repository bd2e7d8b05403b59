// This file copies arrays between the GPUs of one process with NCCL.

#include "kernels/cuda/cuda_backend.hpp"

#if __has_include(<nccl.h>)

#include <thread>
#include <vector>

#include "kernels/cuda/gpu.hpp"
#include "kernels/cuda/nccl_library.hpp"

namespace fermata::kernels::cuda {
namespace {

/// One thread makes the calls for all GPUs, as one NCCL group. A stop therefore can't come between
/// a send and its receive, which would leave a kernel waiting.
class NcclCopier final : public PeerCopier {
 public:
  explicit NcclCopier(std::span<Backend* const> backends) {
    std::vector<int> numbers;
    for (Backend* backend : backends)
      numbers.push_back(gpus_.emplace_back(&dynamic_cast<Gpu&>(*backend))->device().number());
    std::vector<ncclComm_t> made(gpus_.size());
    check(initAll_(made.data(), static_cast<int>(made.size()), numbers.data()), 0, "starting NCCL");
    comms_ = std::move(made);
  }

  ~NcclCopier() override { closeBy(destroy_); }

  void copy(std::span<const PeerCopy> copies) override {
    for (Gpu* gpu : gpus_) gpu->device().enter();
    try {
      enqueue(copies);
      await();
    } catch (...) {
      closeBy(nccl_.abort);  // Otherwise the healthy GPUs would wait for the failed one for ever.
      throw;
    }
  }

 private:
  static constexpr const char* kSharingByNccl = "sharing through NCCL";

  void check(ncclResult_t result, std::size_t gpu, const char* doing) const {
    if (result != ncclSuccess) gpus_[gpu]->device().fail(doing, nccl_.explain(result));
  }

  void enqueue(std::span<const PeerCopy> copies) const {
    const auto memory = lockMemory(gpus_);
    check(nccl_.groupStart(), 0, kSharingByNccl);
    ncclResult_t result = ncclSuccess;
    for (const auto& [sender, from, receiver, to, size] : copies) {
      if (result == ncclSuccess) {
        result = nccl_.send(from, size, ncclFloat, static_cast<int>(receiver), comms_[sender],
                            gpus_[sender]->stream().get());
      }
      if (result == ncclSuccess) {
        result = nccl_.receive(to, size, ncclFloat, static_cast<int>(sender), comms_[receiver],
                               gpus_[receiver]->stream().get());
      }
    }
    const ncclResult_t ended = nccl_.groupEnd();
    check(result != ncclSuccess ? result : ended, 0, kSharingByNccl);
  }

  /// Polls each GPU in turn. Blocking on one GPU would hide a fault in another that it waits for.
  void await() const {
    constexpr std::chrono::seconds kStallTimeout{1};
    const auto start = std::chrono::steady_clock::now();
    for (bool done = false; !done; std::this_thread::yield()) {
      // A stalled connection reports no error, so give up some time after a stop.
      if (gpus_[0]->stop().timeSinceStop() > kStallTimeout &&
          std::chrono::steady_clock::now() - start > kStallTimeout)
        throw Stopped();
      done = true;
      for (std::size_t gpu = 0; gpu < gpus_.size(); ++gpu) {
        gpus_[gpu]->device().enter();
        done = gpus_[gpu]->stream().isEmpty() && done;
        ncclResult_t state = ncclSuccess;
        check(nccl_.asyncError(comms_[gpu], &state), gpu, kSharingByNccl);
        check(state, gpu, kSharingByNccl);
      }
    }
  }

  void closeBy(ncclResult_t (*close)(ncclComm_t)) noexcept {
    for (std::size_t gpu = 0; gpu < comms_.size(); ++gpu) {
      const ncclResult_t result = close(comms_[gpu]);
      if (result != ncclSuccess)
        gpus_[gpu]->device().noteFailure("ending NCCL", nccl_.explain(result));
    }
    comms_.clear();
  }

  NcclLibrary nccl_;
  decltype(ncclCommInitAll)* initAll_ = nccl_.library["ncclCommInitAll"];
  decltype(ncclCommDestroy)* destroy_ = nccl_.library["ncclCommDestroy"];
  std::vector<Gpu*> gpus_;
  std::vector<ncclComm_t> comms_;
};

}  // namespace

std::unique_ptr<PeerCopier> makeNcclCopier(std::span<Backend* const> gpus) {
  auto copier = std::make_unique<NcclCopier>(gpus);
  // NCCL connects two GPUs at their first transfer, which is slow and can't be interrupted. So make
  // a small transfer now, while there is no progress to save.
  std::vector<Buffer<float>> warmUp;
  warmUp.reserve(gpus.size());
  for (Backend* gpu : gpus) {
    gpu->launch(Zero{warmUp.emplace_back(*gpu, gpus.size()).data(), gpus.size()});
  }
  std::vector<PeerCopy> copies;
  for (std::size_t from = 0; from < gpus.size(); ++from) {
    for (std::size_t to = 0; to < gpus.size(); ++to) {
      if (from != to)
        copies.push_back({from, warmUp[from].data() + from, to, warmUp[to].data() + from, 1});
    }
  }
  copier->copy(copies);
  return copier;
}

}  // namespace fermata::kernels::cuda

#else

std::unique_ptr<fermata::kernels::PeerCopier> fermata::kernels::cuda::makeNcclCopier(
    std::span<Backend* const> /*gpus*/) {
  throw Unavailable("this program was built without NCCL");
}

#endif
