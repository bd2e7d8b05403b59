// Decides which generations a store keeps, by following their parents.

#pragma once

#include <vector>

#include "checkpoint/layout.hpp"

namespace fermata::detail {

// `entries` are the store's generations, newest first. Both throw what reading a manifest throws.

/// Returns the generations to remove, oldest first. A newer generation that failed to verify stays
/// until an even newer one is committed.
std::vector<StoreEntry> entriesToDrop(const Generation& kept, int keepLast,
                                      const std::vector<StoreEntry>& entries);

/// Warns of generations that look like a restored backup, although the run goes on from `newest`.
void logCopiedGenerations(const Generation& newest, int keepLast,
                          const std::vector<StoreEntry>& entries, const LogSink& log);

}  // namespace fermata::detail
