// Remembers each time that a run has gone back, so that damage never makes it fall forward again.
//
// A manifest says so too, but only for as long as that generation exists and is intact.

#pragma once

#include <cstdint>

#include "checkpoint/layout.hpp"

namespace fermata::detail {

/// Adds the generation that a rollback has committed to the store's list. Throws
/// `std::system_error`.
void recordRollback(const Generation& copy);

/// Returns the newest of `entries` that lies in the past of generation `id`, or 0 if there is none.
/// The generations between a rollback's original and its copy are not in the copy's past.
std::uint64_t newestBefore(std::uint64_t id, const std::vector<StoreEntry>& entries,
                           FileSystem& files, const Path& store);

}  // namespace fermata::detail
