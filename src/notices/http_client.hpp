// Makes small HTTP requests with libcurl, which is loaded only when it is needed.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fermata/stop.hpp"

namespace fermata::detail {

struct HttpRequest {
  const char* method;
  std::string path;
  std::vector<std::string> headers;
};

struct HttpReply {
  long status = 0;
  std::string body;
};

/// Talks to one server, directly. It uses no proxy and follows no redirection, because a metadata
/// service answers only for the machine that asks. One thread at a time may use it.
class HttpClient {
 public:
  /// Throws `InputError` if the build or the machine has no libcurl.
  HttpClient(std::string endpoint, StopToken stop);
  ~HttpClient();

  /// Throws `Stopped`, or `std::runtime_error` if no whole reply comes within a few seconds.
  HttpReply send(const HttpRequest& request);

 private:
  class Curl;
  std::unique_ptr<Curl> curl_;
};

}  // namespace fermata::detail
