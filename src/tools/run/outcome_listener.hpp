// Receives what the trainings in one worker's process tree report of their outcome.

#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace fermata::tools {

/// The last report of one run.
struct ReportedOutcome {
  std::string store;
  pid_t process = 0;
  std::optional<int> status;  ///< It is empty if the run has reported only that it trains.
};

class OutcomeListener {
 public:
  /// Throws `std::system_error`.
  OutcomeListener();

  /// The value that the worker needs in `detail::kOutcomeVariable`.
  std::string address() const { return name_ + ' ' + key_; }

  /// Reads the messages that have arrived. Call it often, because senders wait for a full queue.
  void receive();

  /// Returns the report that matters most: work that wasn't saved, then a failure, then a stop,
  /// and then a finished run. Returns nothing if there was none.
  std::optional<ReportedOutcome> worst(const std::function<bool(int status)>& meansStopped) const;

 private:
  std::string name_;
  std::string key_;
  Descriptor socket_;
  std::vector<ReportedOutcome> runs_;  // In the order of their last reports.
};

}  // namespace fermata::tools
