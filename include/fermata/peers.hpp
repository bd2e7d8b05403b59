#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace fermata {

/// What a rank says in a vote. Only the scheduler knows what the marks mean, but for the first.
struct Ballot {
  std::array<std::int32_t, 8> marks{};

  /// Whether the run is ending. Every later vote then ends it too.
  bool ends() const { return marks[0] != 0; }
  void end() { marks[0] = 1; }
  /// Keeps the larger of each mark.
  void merge(const Ballot& other) {
    std::transform(marks.begin(), marks.end(), other.marks.begin(), marks.begin(),
                   [](std::int32_t a, std::int32_t b) { return std::max(a, b); });
  }
};

/// How the processes of one run, its ranks, agree. One of them leads: it has the store. The host
/// owns it, and the scheduler calls it on the thread that calls `run`.
///
/// A stop reaches the other ranks with the next vote. To spare them the rest of their `compute`,
/// tell them of it sooner, by any means that ends in their `StopSource::requestStop`.
class Peers {
 public:
  virtual ~Peers() = default;

  /// Every rank calls it equally often, and all must get the same result: the ballots merged, as by
  /// `MPI_Allreduce` with `MPI_MAX`. The leader may instead settle a vote as one that `ends`, at
  /// any time and without the others' ballots, so that a stop need not wait for a slow rank.
  ///
  /// If a rank is lost, throw `Halted`: the leader then saves. There is no call after an exception.
  virtual Ballot agree(const Ballot& mine) = 0;
};

}  // namespace fermata
