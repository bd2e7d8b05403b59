// Fetches objects from a mirror, verifies them, and makes generations of them in the store.

#pragma once

#include "mirror/catalog.hpp"

namespace fermata::detail {

/// Returns where a fetched object lies. It stays there after a stop, for the next start.
inline Path downloadedPath(const MirrorSite& site, const std::string& object) {
  return site.staging("down") / object;
}

/// Fetches the objects, and returns those that don't match their records. It fails as the remote
/// does, also if an object doesn't arrive.
ObjectNames downloadAndVerify(const MirrorSite& site,
                              const std::map<std::string, FileRecord>& objects,
                              const StopToken& stop);

/// Fetches a generation's own files. Throws `Damaged`, or as the remote does.
void downloadGeneration(const MirrorSite& site, const MirroredGeneration& mirrored,
                        const StopToken& stop);

/// Commits the fetched files as the store's generation `id`, atomically. It has no parent there.
/// Throws `SaveError` or `Stopped`.
void installGeneration(const MirrorSite& site, const MirroredGeneration& mirrored, std::uint64_t id,
                       const StopToken& stop);

}  // namespace fermata::detail
