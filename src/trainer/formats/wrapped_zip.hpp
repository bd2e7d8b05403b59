// This file makes Marian's npz files readable beyond 4 GiB. Marian writes no zip64, so the offsets
// in such a file's directory have wrapped around, and libzip can't find its members.

#pragma once

#include <memory>

#include "fermata/file_system.hpp"

namespace fermata::trainer {

/// Returns `zip` itself, unless it is such a file. It then returns a view that has a sound zip64
/// directory in place of the wrapped one. Throws `Stopped`, or what the file throws.
std::unique_ptr<ReadableFile> withWholeOffsets(std::unique_ptr<ReadableFile> zip,
                                               const StopToken& stop);

}  // namespace fermata::trainer
