#pragma once

#include <cstddef>

#include "support/emulation/machine.hpp"

// New memory is all ones, which is a NaN. Device memory is mapped only while the device works, so
// host code that touches it dies, and an unmapped page follows each allocation.
namespace fermata::emulation {

enum class Space { Device, Pinned };

/// Null if the machine has no more.
void* allocate(Space space, std::size_t bytes);
/// False unless `memory` came from `allocate` in this space.
bool deallocate(Space space, void* memory);
/// Whether one allocation, made for `device`, holds all these bytes.
bool holds(Space space, const void* memory, std::size_t bytes, int device = currentDevice());

/// Of all devices.
std::size_t allocatedBytes();

void setDeviceMemoryMapped(bool mapped);

}  // namespace fermata::emulation
