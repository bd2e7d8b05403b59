// This file is the entry point to the CUDA back end. It needs none of NVIDIA's headers.

#pragma once

#include <memory>
#include <span>

#include "fermata/log.hpp"
#include "fermata/stop.hpp"
#include "kernels/backend.hpp"
#include "kernels/cuda/cuda_errors.hpp"
#include "kernels/peer_copier.hpp"
#include "kernels/rank_link.hpp"

namespace fermata::kernels::cuda {

struct Config {
  int device = 0;  ///< The GPU's index among those that CUDA_VISIBLE_DEVICES makes visible.
  /// Prepares the back end for bfloat16, if the GPU supports it. It also allows float32 products to
  /// round their inputs, so that they can use tensor cores.
  bool fp16 = false;
};

/// Loads the driver and cuBLAS, and starts a back end on one GPU. Throws `Unavailable`, `Stopped`,
/// or any of the back end's errors.
///
/// The back end throws `OutOfMemory` or `Failure`. Its first failure is final: every later call
/// throws too, so that no doubtful data can be read and saved. A failure that no later call could
/// throw is written to `log`.
std::unique_ptr<Backend> open(const Config& config, const StopToken& stop,
                              const LogSink& log = discardLog);

/// Returns the number of visible GPUs. Throws `Unavailable` if there are none, or `Failure`.
int countGpus();

/// Loads NCCL, and connects back ends from `open`, each on a different GPU. They must outlive the
/// copier. Throws `Unavailable`, `Stopped`, or any of the back ends' errors.
std::unique_ptr<PeerCopier> makeNcclCopier(std::span<Backend* const> gpus);

/// Loads NCCL for such back ends, which must outlive the link. It is not yet connected. Throws
/// `Unavailable` if NCCL is missing or older than 2.27, or any of the back ends' errors.
std::unique_ptr<RankLink> makeNcclLink(std::span<Backend* const> gpus);

}  // namespace fermata::kernels::cuda
