// This file declares the interface for copying arrays between the devices of one process.

#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.hpp"

namespace fermata::kernels {

/// One copy of floats between two back ends, which are given by their indices in the `PeerCopier`.
struct PeerCopy {
  std::size_t sender;
  const float* from;
  std::size_t receiver;
  float* to;
  std::size_t size;
};

/// Copies between the memories of one process's back ends. It never adds, because the order of a
/// sum must not depend on how the machine's devices are connected.
class PeerCopier {
 public:
  virtual ~PeerCopier() = default;

  /// The copies run after all work that is already queued, and before all later work. No copy may
  /// write memory that another one uses, and no other thread may be launching operations. This
  /// throws `Stopped` only if it is still waiting a second after a stop. The copier can't be used
  /// after that.
  virtual void copy(std::span<const PeerCopy> copies) = 0;
};

/// Creates a copier that goes through host memory, and works for any back ends. It borrows them.
std::unique_ptr<PeerCopier> makeHostCopier(std::vector<Backend*> backends);

}  // namespace fermata::kernels
