#include "tools/run/outcome_listener.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <random>
#include <sstream>
#include <system_error>

#include "fermata/errors.hpp"
#include "stop/outcome_message.hpp"

namespace fermata::tools {
namespace {

std::string unguessableWord() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

}  // namespace

OutcomeListener::OutcomeListener()
    : name_("fermata-run-" + unguessableWord()),
      key_(unguessableWord()),
      socket_(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  const detail::AbstractAddress address(name_);
  if (socket_.get() < 0 || ::bind(socket_.get(), address.get(), address.size()) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a socket for outcomes");
}

void OutcomeListener::receive() {
  std::array<char, PATH_MAX + 100> buffer{};
  // The limit keeps a flood of messages from holding up a stop. It is above any queue's length.
  for (int count = 0; count < 10'000; ++count) {
    const ssize_t size = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (size < 0) return;
    std::istringstream message(std::string(buffer.data(), size));
    std::string key;
    ReportedOutcome run;
    int status = 0;
    if (!(message >> key >> run.process >> status) || key != key_) continue;
    std::getline(message.ignore(), run.store, '\0');
    if (status != detail::kStillTraining) run.status = status;
    // A wrapper may try again. What had no store belonged to the attempt before.
    std::erase_if(runs_, [&](const ReportedOutcome& earlier) {
      return earlier.store == run.store || (earlier.store.empty() && !run.status);
    });
    runs_.push_back(std::move(run));
  }
}

std::optional<ReportedOutcome> OutcomeListener::worst(
    const std::function<bool(int status)>& meansStopped) const {
  const auto severity = [&](const ReportedOutcome& run) {
    if (!run.status || run.status == kExitSaveFailed) return 3;
    if (run.status == kExitFinished) return 0;
    return meansStopped(*run.status) ? 1 : 2;
  };
  if (runs_.empty()) return std::nullopt;
  return *std::ranges::max_element(runs_, {}, severity);
}

}  // namespace fermata::tools
