#pragma once

#include <memory>
#include <vector>

#include "trainer/ranks/message.hpp"
#include "trainer/ranks/seat.hpp"

namespace fermata::trainer {

struct Message {
  int from;
  int tag;
  MessageBuffer buffer;
};

/// Carries letters between ranks, those of one sender in order. Only `close` waits. One thread at a
/// time may call it. Failures are `std::runtime_error`.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual RankInfo rankInfo() const = 0;
  virtual void post(int to, int tag, MessageBuffer buffer) = 0;
  /// Moves letters along, in both directions, and gives those that have arrived.
  virtual std::vector<Message> collect() = 0;
  /// Whether a letter still needs `collect` to be called here.
  virtual bool isSending() const = 0;
  /// For all ranks or none, once no letter is under way.
  virtual void close() = 0;
};

/// Waits for all ranks, and can't be interrupted. Once for a process. Throws `InputError` in a
/// build without MPI.
std::unique_ptr<Transport> openMpi();

}  // namespace fermata::trainer
