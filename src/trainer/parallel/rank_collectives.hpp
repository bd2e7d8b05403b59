#pragma once

#include <span>

#include "kernels/backend.hpp"
#include "trainer/ranks/communicator.hpp"

// Arrays in a back end's memory, of one size on every rank. All ranks make the same calls.
namespace fermata::trainer {

/// Gives the others the leader's array. Throws `Stopped`.
void broadcast(Communicator& communicator, kernels::Backend& backend, float* array,
               std::size_t size);

struct DeviceArray {
  kernels::Backend* backend;
  float* data;
};

struct ReducedScalars {
  double numbers = 0;
  double squares = 0;  ///< Of the elements of the summed array.
};

/// Sums the ranks' first `copies`, into all of their copies, and their `number`s too. The order is
/// that of the ranks, so the bits are the same on each, however they are connected. It goes on
/// after a stop, and throws `Stopped` only if a rank then keeps it waiting for a second.
ReducedScalars allReduce(Communicator& communicator, std::span<const DeviceArray> copies,
                         std::size_t size, double number);

}  // namespace fermata::trainer
