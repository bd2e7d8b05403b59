// Does all that one start writes to a mirror: uploads of generations and caches, and pruning.

#pragma once

#include "mirror/attachments.hpp"
#include "mirror/pruner.hpp"

namespace fermata::detail {

/// A generation that is to go up, with the attachments as they were selected at its commit.
struct Offer {
  Generation generation;
  Selection attachments;
};

inline Path uploadRoot(const MirrorSite& site) { return site.staging("up"); }

/// It borrows all that it is given. One thread at a time may use it. It fails as the remote does.
class Uploader {
 public:
  Uploader(const MirrorSite& site, Catalog& catalog, Attachments& attachments, std::string run,
           std::string start, int keepLast);

  /// Returns false if there was nothing to do, as when the mirror has that generation.
  bool upload(const Offer& offer, const StopToken& stop);
  /// Uploads a little more of the caches, and returns whether any is left.
  bool uploadCaches(const StopToken& stop);
  /// Lists the mirror, and warns if another machine has taken over the run.
  void refresh(const StopToken& stop);
  /// Removes what the last listing shows to be unneeded. It keeps what has arrived of `pending`.
  void prune(const std::vector<std::uint64_t>& pending, const StopToken& stop);

 private:
  template <class Work>
  auto staging(const Work& work);
  std::string folderFor(std::uint64_t id) const;

  const MirrorSite& site_;
  Catalog& catalog_;
  Attachments& attachments_;
  const std::string run_;
  const std::string start_;
  Pruner pruner_;
  std::string lastRival_;
  std::uint64_t latestId_ = 0;
};

}  // namespace fermata::detail
