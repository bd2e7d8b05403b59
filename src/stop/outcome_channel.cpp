#include "fermata/outcome_channel.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

#include "base/descriptor.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "stop/outcome_message.hpp"

namespace fermata {

void reportTraining(const std::filesystem::path& store) noexcept {
  reportOutcome(store, detail::kStillTraining);
}

void reportOutcome(const std::filesystem::path& store, int exitStatus) noexcept try {
  const char* variable = std::getenv(detail::kOutcomeVariable);
  const std::vector<std::string> channel = splitWords(variable == nullptr ? "" : variable);
  if (channel.size() != 2) return;
  // The path is not resolved, because the store's mount may be what hangs.
  const auto run = store.empty() ? store : (absolutePath(store) / "").lexically_normal();
  const std::string message = channel[1] + ' ' + std::to_string(::getpid()) + ' ' +
                              std::to_string(exitStatus) + ' ' + run.string();
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const timeval longestWait{.tv_sec = 1};  // The socket's queue may hold only ten messages.
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &longestWait, sizeof longestWait);
  const detail::AbstractAddress launcher(channel[0]);
  while (::sendto(socket.get(), message.data(), message.size(), MSG_NOSIGNAL, launcher.get(),
                  launcher.size()) < 0 &&
         errno == EINTR) {
  }
} catch (const std::exception&) {
  // The launcher then goes by what it has heard so far.
}

}  // namespace fermata
