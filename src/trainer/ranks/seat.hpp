#pragma once

namespace fermata::trainer {

/// A process among the others of its run, and among those of them on its machine.
struct RankInfo {
  int rank = 0;
  int ranks = 1;
  int localRank = 0;
  int localRanks = 1;
};

}  // namespace fermata::trainer
