#include <utility>

#include "fermata/limits.hpp"
#include "stop/stop_file.hpp"

namespace fermata {

StopTriggers::StopTriggers(StopSource& stop, Options options)
    : stop_(stop), options_(std::move(options)), end_(stop.token()) {
  checkDeadline();
  if (!options_.file.empty()) {
    fileWatcher_ = std::make_unique<detail::StopFileWatcher>(stop, options_.file);
    const Clock::time_point patience = Clock::now() + std::chrono::seconds(1);
    while (!fileWatcher_->hasChecked() && Clock::now() < patience &&
           end_.token().sleepFor(std::chrono::milliseconds(1))) {
      checkDeadline();
    }
  }
  if (!options_.deadline) return;
  watcher_ = std::thread([this] {
    while (end_.token().sleepFor(std::chrono::milliseconds(20))) checkDeadline();
  });
}

StopTriggers::~StopTriggers() {
  end_.requestStop();
  if (watcher_.joinable()) watcher_.join();
}

void StopTriggers::checkDeadline() {
  if (options_.deadline && Clock::now() + reserved_.load() >= *options_.deadline)
    stop_.requestStop({StopReason::Kind::TimeLimit});
}

}  // namespace fermata
