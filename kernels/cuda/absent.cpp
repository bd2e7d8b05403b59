// This file replaces the whole folder in a build without CUDA.
#include "kernels/cuda/cuda_backend.hpp"

namespace fermata::kernels::cuda {

namespace {

[[noreturn]] void lack() { throw NoGpu("this program was built without CUDA"); }

}  // namespace

std::unique_ptr<Backend> open(const Config& /*config*/, const StopToken& /*stop*/,
                              const LogSink& /*log*/) {
  lack();
}

int countGpus() { lack(); }

std::unique_ptr<PeerCopier> makeNcclCopier(std::span<Backend* const> /*gpus*/) { lack(); }

}  // namespace fermata::kernels::cuda
