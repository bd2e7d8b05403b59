// This file emulates a non-blocking NCCL communicator whose ranks are threads or processes. They
// meet in a temporary folder, where each transfer is a file until its receiver has taken it.

#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/emulation/streams.hpp"

namespace fermata::emulation {

/// One GPU's share of a communicator. Call it with the machine's lock.
class RankEndpoint : public std::enable_shared_from_this<RankEndpoint> {
 public:
  enum class State { Ready, InProgress, Broken };

  /// It is on the calling thread's device.
  RankEndpoint(const std::string& id, int rank, int ranks);

  /// Adds a send or a receive to the open group.
  void addTransfer(bool sends, void* memory, std::size_t bytes, int peer, StreamId stream);
  /// The group reaches its stream only at the next `poll`, as it would from NCCL's own thread.
  void endGroup();
  State poll();
  /// Lets its queued transfers end without their data, and leaves the communicator.
  void abort();

 private:
  struct Transfer {
    bool sends;
    void* memory;
    std::size_t bytes;
    std::filesystem::path file;
    bool started = false;

    bool advance();
  };

  bool advance(std::vector<Transfer>& transfers) const;
  std::filesystem::path marker() const;

  std::filesystem::path folder_;
  int rank_, ranks_, device_;
  bool joined_ = false, inProgress_ = true, connects_ = true, aborted_ = false;
  std::map<std::pair<int, int>, int> transfersSoFar_;  // The key is the sender and the receiver.
  std::vector<Transfer> group_;
  StreamId stream_ = 0;
};

/// Returns the position behind the last transfer between ranks that was queued on `device`.
Mark& lastRankTransferOn(int device);

}  // namespace fermata::emulation
