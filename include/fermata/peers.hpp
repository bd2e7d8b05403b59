// Declares how the processes of one run vote, so that they all stop at the same update.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace fermata {

/// One rank's vote. The first mark says whether the run ends. Only the scheduler knows what the
/// other marks mean.
struct Ballot {
  std::array<std::int32_t, 8> marks{};

  /// Whether the run is ending. Every later vote then ends it too.
  bool ends() const { return marks[0] != 0; }
  void end() { marks[0] = 1; }
  /// Sets each mark to the larger of its values in the two ballots.
  void merge(const Ballot& other) {
    for (std::size_t i = 0; i < marks.size(); ++i) marks[i] = std::max(marks[i], other.marks[i]);
  }
};

/// Lets the processes of one run, which are called ranks, reach agreement. One rank is the leader,
/// and only it locks the store. The host owns this object, and the library calls it on the thread
/// that runs the training loop.
///
/// A stop reaches the other ranks with the next vote. To interrupt their `compute` as well, tell
/// them sooner, by any means that calls their `StopSource::requestStop`.
class Peers {
 public:
  virtual ~Peers() = default;

  /// Takes one vote. Every rank calls it equally often, and all must get the same result: the
  /// merged ballots, as from `MPI_Allreduce` with `MPI_MAX`. The leader may instead decide at any
  /// time that a vote `ends` the run, without the other ballots. So a stop need not wait for a slow
  /// rank.
  ///
  /// If a rank is lost, throw `Halted`, and the leader then saves. After an exception, this is not
  /// called again.
  virtual Ballot agree(const Ballot& mine) = 0;
  /// Works like `agree`, but always waits for every rank's ballot, as shards need. Override it if
  /// your `agree` may decide without them. A run uses only one of the two calls.
  virtual Ballot agreeWithAll(const Ballot& mine) { return agree(mine); }
};

/// The place of a process in a run whose ranks each save and load a shard of the state. Rank 0 is
/// the leader. All ranks must see the same checkpoint folder.
struct Ranks {
  Peers* peers = nullptr;  ///< It is borrowed. It may be null if there is only one rank.
  int rank = 0;
  int count = 1;
  /// How many of the ranks share this machine's memory. 0 means that all of them may.
  int onThisMachine = 0;
};

}  // namespace fermata
