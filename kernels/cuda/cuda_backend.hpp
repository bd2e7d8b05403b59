#pragma once

#include <memory>
#include <span>

#include "fermata/log.hpp"
#include "fermata/stop.hpp"
#include "kernels/backend.hpp"
#include "kernels/cuda/cuda_errors.hpp"
#include "kernels/peer_copier.hpp"

namespace fermata::kernels::cuda {

struct Config {
  int device = 0;  ///< Among those that CUDA_VISIBLE_DEVICES leaves.
  /// Makes it ready for bfloat16, if the card has that. It also lets products of float32 round
  /// their inputs, for tensor cores.
  bool fp16 = false;
};

/// Loads the driver and cuBLAS, and starts a back end on one GPU. Throws `Unavailable`, `Stopped`,
/// or as the back end does.
///
/// The back end throws `OutOfMemory` or `Failure`. Its first failure is final: each later call
/// throws too, so that nothing doubtful can be read and saved. One that no call was left to throw
/// goes to `log`.
std::unique_ptr<Backend> open(const Config& config, const StopToken& stop,
                              const LogSink& log = discardLog);

/// How many GPUs are visible. Throws `Unavailable` for none, or `Failure`.
int countGpus();

/// Loads NCCL, and joins back ends from `open`, each on a GPU of its own. They must outlive the
/// links. Throws `Unavailable`, `Stopped`, or as they do.
std::unique_ptr<PeerCopier> makeNcclCopier(std::span<Backend* const> gpus);

}  // namespace fermata::kernels::cuda
