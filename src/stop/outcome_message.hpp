// Defines the datagrams that go from a training to `fermata run`.
//
// The variable holds "NAME KEY". NAME is a socket in the abstract namespace, which needs no
// writable folder and no inherited descriptor. Any user can see such a name, so each message starts
// with KEY. A message is "KEY PROCESS STATUS STORE".

#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string_view>

namespace fermata::detail {

inline constexpr const char* kOutcomeVariable = "FERMATA_OUTCOME_CHANNEL";
/// The STATUS of a run that has begun to train, and has no outcome yet.
inline constexpr int kStillTraining = -1;

class AbstractAddress {
 public:
  explicit AbstractAddress(std::string_view name)
      : size_(offsetof(sockaddr_un, sun_path) + 1 +
              name.copy(&address_.sun_path[1], sizeof address_.sun_path - 1)) {}

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_;
};

}  // namespace fermata::detail
