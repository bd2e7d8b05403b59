// This file replaces the whole folder in a build without CUDA.
#include "kernels/cuda/cuda_backend.hpp"

namespace fermata::kernels::cuda {

namespace {

[[noreturn]] void throwNoCuda() { throw NoGpu("this program was built without CUDA"); }

}  // namespace

std::unique_ptr<Backend> open(const Config& /*config*/, const StopToken& /*stop*/,
                              const LogSink& /*log*/) {
  throwNoCuda();
}

int countGpus() { throwNoCuda(); }

std::unique_ptr<PeerCopier> makeNcclCopier(std::span<Backend* const> /*gpus*/) { throwNoCuda(); }

std::unique_ptr<RankLink> makeNcclLink(std::span<Backend* const> /*gpus*/) { throwNoCuda(); }

}  // namespace fermata::kernels::cuda
