#include <unistd.h>

#include <future>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "fermata/limits.hpp"
#include "stop/time_left.hpp"

namespace fermata {

ExitGuard::ExitGuard(const StopToken& stop, Options options)
    : stop_(stop), options_(std::move(options)), stopOrEnd_(stop) {
  if (options_.grace.count() <= 0)
    throw std::invalid_argument("an exit guard needs a grace above 0");
  watcher_ = std::thread([this] { watch(); });
}

ExitGuard::~ExitGuard() {
  end_.requestStop();
  stopOrEnd_.requestStop();
  watcher_.join();
}

void ExitGuard::watch() const {
  using std::chrono::milliseconds;
  while (stopOrEnd_.token().sleepFor(std::chrono::days(1))) {
  }
  const milliseconds allowed = detail::usablePartOf(options_.grace);
  const auto spent = std::chrono::ceil<milliseconds>(stop_.timeSinceStop());
  if (!end_.token().sleepFor(allowed - spent)) return;

  const int status = options_.status();
  try {
    // The log may be what is stuck. The process exits before the future's destructor can wait for
    // it.
    const auto logging = std::async(std::launch::async, options_.lastWords);
    logging.wait_for(milliseconds(20));
    ::_exit(status);
  } catch (const std::system_error&) {
    ::_exit(status);
  }
}

}  // namespace fermata
