// Knows how to ask each cloud's metadata service whether the machine is about to be taken away.

#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "fermata/notices.hpp"
#include "notices/http_client.hpp"

namespace fermata::detail {

struct Notice {
  enum class Kind { None, RaisedRisk, Preemption };

  Kind kind = Kind::None;
  std::string what;  ///< Words for the log. They are ours, and never the service's.
  std::string id;    ///< It tells one warning of raised risk from the next.
  std::optional<std::chrono::system_clock::time_point> time;  ///< When the machine goes.
};

class MetadataService {
 public:
  virtual ~MetadataService() = default;

  /// Returns the most urgent notice. Throws `Stopped`, or `std::runtime_error` if the service can't
  /// be reached or understood.
  virtual Notice ask(HttpClient& http) = 0;
};

std::unique_ptr<MetadataService> serviceOf(const NoticeOptions& options);

/// Returns the service's URL without a final slash, or an empty text if the environment has
/// switched the service off. Throws `InputError`.
std::string endpointOf(const NoticeOptions& options);

}  // namespace fermata::detail
