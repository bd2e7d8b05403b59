#pragma once

#include "fermata/stop.hpp"
#include "kernels/backend.hpp"
#include "kernels/cuda/device.hpp"
#include "kernels/cuda/queue.hpp"

namespace fermata::kernels::cuda {

/// A back end from `open`, as the rest of this folder may see it.
class Gpu : public Backend {
 public:
  virtual const StopToken& stop() const = 0;
  virtual Device& device() = 0;
  virtual Queue& queue() = 0;
  /// The one that operations run on.
  Stream& stream() { return queue().stream(); }
};

}  // namespace fermata::kernels::cuda
