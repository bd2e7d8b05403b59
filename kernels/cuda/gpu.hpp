// This file exposes the parts of a CUDA back end that other code in this folder needs.

#pragma once

#include "fermata/stop.hpp"
#include "kernels/backend.hpp"
#include "kernels/cuda/device.hpp"
#include "kernels/cuda/queue.hpp"

namespace fermata::kernels::cuda {

/// Every back end that `open` returns is a `Gpu`.
class Gpu : public Backend {
 public:
  virtual const StopToken& stop() const = 0;
  virtual Device& device() = 0;
  virtual Queue& queue() = 0;
  /// Returns the stream that operations run on.
  Stream& stream() { return queue().stream(); }
};

}  // namespace fermata::kernels::cuda
