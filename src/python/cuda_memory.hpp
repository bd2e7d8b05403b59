// Copies a CUDA tensor's memory through side streams and pinned buffers.
//
// It calls the driver that the process has already loaded, so the wheel needs no CUDA Toolkit, and
// works with any build of PyTorch.

#pragma once

#include "fermata/file_content.hpp"

namespace fermata::python {

/// Returns the memory of the card with this index, which lives as long as the process. Any thread
/// may call it. It and the object's methods throw `std::runtime_error` if the driver fails.
DeviceMemory& cudaMemory(int card);

}  // namespace fermata::python
