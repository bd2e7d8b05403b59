// Turns a cloud's notice that it will take this machine away into a stop, with its deadline.

#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "fermata/log.hpp"
#include "fermata/stop.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

enum class Cloud { None, Aws, Gcp, Azure };

/// Reads "aws", "gcp" or "azure". Throws `InputError`.
Cloud parseCloud(std::string_view name);

struct NoticeOptions {
  Cloud cloud = Cloud::None;
  /// The URL of the metadata service, such as "http://127.0.0.1:1338". By default it is that of
  /// FERMATA_METADATA_ENDPOINT, then that of the cloud's own variable, and then the usual address.
  std::string endpoint = {};
  /// Google's notice has no deadline. The machine is taken to last this long after it, or 30 s if
  /// that is longer.
  std::chrono::milliseconds grace{0};
  std::chrono::milliseconds period = std::chrono::seconds(1);  ///< How often the service is asked.
};

/// Asks the machine's metadata service on a thread of its own, and never through a proxy. A notice
/// stops the source, with the kind `Notice` and a `StopToken::deadline`. A warning of raised risk
/// requests a save. A service that is slow, absent or garbled causes only a warning in the log.
class NoticeWatcher {
 public:
  /// Borrows `stop`. With `Cloud::None` it does nothing. Throws `InputError` if libcurl is missing
  /// or the endpoint is bad or switched off, and `std::system_error` if it can't start its thread.
  NoticeWatcher(StopSource& stop, const NoticeOptions& options, LogSink log = discardLog);
  ~NoticeWatcher();

 private:
  class Poller;
  std::unique_ptr<Poller> poller_;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
