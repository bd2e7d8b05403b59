// Broadcasts and sums arrays across ranks, through the host. An array lies in a back end's memory,
// and has the same size on every rank. All ranks must make the same calls.

#pragma once

#include <span>

#include "fermata/communicator.hpp"
#include "kernels/backend.hpp"

namespace fermata::trainer {

/// Copies the leader's array to all other ranks. Throws `Stopped`.
void broadcast(Communicator& ranks, kernels::Backend& backend, float* array, std::size_t size);

struct DeviceArray {
  kernels::Backend* backend;
  float* data;
};

/// Each rank contributes as many of its first `copies` as `addends` lists for it. This adds them
/// with `sumAsTree`, and puts the sum in all copies. It goes on after a stop, and throws `Stopped`
/// only if a rank then keeps it waiting for a second.
void allReduce(Communicator& ranks, std::span<const DeviceArray> copies, std::size_t size,
               std::span<const int> addends);

/// Returns the sum of all ranks' numbers, in the same tree. It treats a stop in the same way.
double allReduce(Communicator& ranks, const std::vector<double>& numbers);

}  // namespace fermata::trainer
