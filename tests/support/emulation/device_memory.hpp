// This file emulates device memory and pinned memory. New memory is all ones, which is a NaN.
// Device memory is mapped only while the device works, so host code that touches it crashes. An
// unmapped page follows each allocation.

#pragma once

#include <cstddef>

#include "support/emulation/machine.hpp"

namespace fermata::emulation {

enum class Space { Device, Pinned };

/// Returns null if the emulated machine is out of memory.
void* allocate(Space space, std::size_t bytes);
/// Frees the memory. Returns false unless `memory` came from `allocate` in this space.
bool deallocate(Space space, void* memory);
/// Whether one allocation, made for `device`, holds all these bytes.
bool holds(Space space, const void* memory, std::size_t bytes, int device = currentDevice());

/// Returns the bytes that are allocated on all devices together.
std::size_t allocatedBytes();

void setDeviceMemoryMapped(bool mapped);

}  // namespace fermata::emulation
