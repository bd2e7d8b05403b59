// This file declares the interface for copying arrays between the devices of several processes.

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "kernels/peer_copier.hpp"

namespace fermata::kernels {

/// Joins this process's back ends to those of the other ranks. Each has a second queue here, which
/// runs beside its operations. The back end's own queue never waits for it, so a checkpoint can be
/// read whatever becomes of a transfer. Devices are numbered through all ranks.
///
/// One thread at a time may call it, while others use the back ends. A stop abandons the link, and
/// calls then throw `Stopped`. If the connection fails they throw `Halted`, since the back ends are
/// unharmed. The link can't be used after any exception.
class RankLink {
 public:
  /// It ends all transfers, so destroy it before the memory that they use.
  virtual ~RankLink() = default;

  /// Returns a text for each of this process's devices that no other card of the run has.
  virtual std::vector<std::string> cards() = 0;
  /// One rank calls this, and sends the result to all others.
  virtual std::string newId() = 0;
  /// All ranks call this, and it waits for them. Of all `devices`, this rank's start at `first`.
  virtual void connect(const std::string& id, std::size_t first, std::size_t devices) = 0;

  /// Makes all later work wait for the operations that the back ends have queued so far.
  virtual void followBackends() = 0;
  /// Queues this process's end of each copy, and ignores the address at any other end. The rank at
  /// that end must list the same copy, in the same call.
  virtual void copy(std::span<const PeerCopy> copies) = 0;
  virtual void add(std::size_t device, const DropAndAdd& sum) = 0;
  /// Waits until all that was queued is done.
  virtual void await() = 0;

  /// Has the same effect as a stop. Any thread may call it at any time.
  virtual void abandon() noexcept = 0;
};

}  // namespace fermata::kernels
