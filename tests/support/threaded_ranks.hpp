// This file runs the ranks of a run as threads, so that their tests need no MPI.

#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "fermata/rank_group.hpp"
#include "support/in_process.hpp"

namespace fermata::test {

/// Runs each rank on a thread of this process. Some messages are delayed at random, as `seed`
/// decides, so that messages from different senders overtake each other.
class ThreadedRanks {
 public:
  struct Rank {
    InProcess process;
    Arguments ownArguments;  ///< `train` adds these for this rank alone.
    StopSource stop;
    /// While this is set, the rank neither sends nor receives, like a suspended or dead process.
    std::atomic<bool> cutOff = false;
    std::optional<Outcome> outcome;
    std::string error;
  };

  explicit ThreadedRanks(int count, unsigned seed = 1) : ranks_(count), seed_(seed) {}

  Rank& operator[](int rank) { return ranks_.at(rank); }

  /// Runs `body` once on each rank, and returns their exit statuses.
  std::vector<int> each(const std::function<int(RankGroup&)>& body);
  /// Trains, as `main` does.
  std::vector<int> train(const Arguments& arguments);

  std::chrono::milliseconds timeout = std::chrono::minutes(1);

 private:
  class ThreadTransport;

  std::deque<Rank> ranks_;
  unsigned seed_;
  std::mutex mutex_;
  std::map<std::pair<int, int>, std::deque<Message>> messages_;  // The key is (from, to).
};

}  // namespace fermata::test
