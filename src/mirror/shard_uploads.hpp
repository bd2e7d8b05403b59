// Lets each rank upload its own files, so that they take every machine's network.
//
// No background thread talks to another rank. Instead, rank 0 leaves a request in the store's
// folder, which all ranks share, and the rank leaves its answer beside it.

#pragma once

#include "fermata/workers.hpp"
#include "mirror/catalog.hpp"

namespace fermata::detail {

struct Shard {
  ObjectNames objects;
  std::uint64_t bytes = 0;
};

/// Uploads the objects that are staged under `root`: rank 0's here, and the others' by their ranks.
/// It also uploads those of any rank that fails or takes far too long. It fails as the remote does.
void uploadShards(const MirrorSite& site, const Path& root, const std::map<int, Shard>& shards,
                  const StopToken& stop);

/// Answers the requests for one rank, on a thread of its own, even after a stop.
class ShardServer {
 public:
  /// It borrows `site`. `root` is as in `uploadShards`. After `stop`, it looks more often.
  ShardServer(const MirrorSite& site, Path root, const StopToken& stop);

 private:
  void serve(const StopToken& end) const;
  std::string findRequest() const;
  void answer(const std::string& request, const StopToken& withdrawn) const;

  const MirrorSite& site_;
  const Path root_;
  const StopToken stop_;
  WorkerGroup thread_{StopToken()};
};

}  // namespace fermata::detail
