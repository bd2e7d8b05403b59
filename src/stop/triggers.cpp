#include <system_error>
#include <utility>

#include "fermata/limits.hpp"

namespace fermata {

StopTriggers::StopTriggers(StopSource& stop, Options options)
    : stop_(stop), options_(std::move(options)), end_(stop.token()) {
  look();
  if (!options_.deadline && options_.file.empty()) return;
  watcher_ = std::thread([this] {
    // A network file system tells nobody of a new file, so it has to be asked.
    while (end_.token().sleepFor(std::chrono::milliseconds(20))) look();
  });
}

StopTriggers::~StopTriggers() {
  end_.requestStop();
  if (watcher_.joinable()) watcher_.join();
}

void StopTriggers::look() {
  if (options_.deadline && Clock::now() + reserved_.load() >= *options_.deadline) {
    stop_.requestStop({StopReason::Kind::TimeLimit});
  } else if (std::error_code ignored;
             !options_.file.empty() && std::filesystem::exists(options_.file, ignored)) {
    stop_.requestStop({StopReason::Kind::StopFile});
  }
}

}  // namespace fermata
