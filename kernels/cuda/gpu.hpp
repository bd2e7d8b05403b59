#pragma once

#include "kernels/backend.hpp"
#include "kernels/cuda/device.hpp"
#include "kernels/cuda/resources.hpp"

namespace fermata::kernels::cuda {

/// A back end from `open`, as the rest of this folder may see it.
class Gpu : public Backend {
 public:
  virtual const StopToken& stop() const = 0;
  virtual Device& device() = 0;
  /// The one that operations run on.
  virtual Stream& stream() = 0;
};

}  // namespace fermata::kernels::cuda
