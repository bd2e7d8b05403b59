// Broadcasts and sums arrays across ranks. An array lies in a back end's memory, and has the same
// size on every rank. All ranks must make the same calls.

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

struct ReducedScalars {
  double numbers = 0;  ///< The sum of the ranks' numbers.
  double squares = 0;  ///< The sum of the squares of the summed array's elements.
};

/// Sums the first of each rank's `copies`, and puts the sum in all copies. It sums the ranks'
/// `number`s too. It goes on after a stop, and throws `Stopped` only if a rank then keeps it
/// waiting for a second.
ReducedScalars allReduce(Communicator& ranks, std::span<const DeviceArray> copies, std::size_t size,
                         double number);

}  // namespace fermata::trainer
