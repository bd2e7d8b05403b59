#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.hpp"

namespace fermata::kernels {

/// Floats that go from one back end to another. Those are given by their places in the links.
struct PeerCopy {
  std::size_t sender;
  const float* from;
  std::size_t receiver;
  float* to;
  std::size_t size;
};

/// The ways between the memories of one process's back ends. They only copy: the order of a sum
/// must not depend on how the machine is wired.
class PeerCopier {
 public:
  virtual ~PeerCopier() = default;

  /// Comes after all that is queued, and before all that will be. None of the shipments may write
  /// what another touches, and no other thread may be launching. It throws `Stopped` only if it is
  /// still waiting a second after a stop, and is of no more use then.
  virtual void copy(std::span<const PeerCopy> copies) = 0;
};

/// Works for any back ends, which it borrows.
std::unique_ptr<PeerCopier> makeHostCopier(std::vector<Backend*> backends);

}  // namespace fermata::kernels
