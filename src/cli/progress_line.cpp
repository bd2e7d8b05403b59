#include "cli/progress_line.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/number.hpp"

namespace fermata {

void ProgressLine::show(std::string_view task, double share) {
  const std::lock_guard lock(mutex_);
  if (share >= 1) {
    starts_.erase(std::string(task));
    return erase();
  }
  const Clock::time_point now = Clock::now();
  const Start& start = starts_.try_emplace(std::string(task), Start{now, share}).first->second;
  const double seconds = secondsIn(now - start.time);
  if (seconds < 0.5 || share <= start.share ||
      (visible_ && now - drawn_ < std::chrono::milliseconds(200)))
    return;

  const auto left = static_cast<long>(std::min(seconds * (1 - share) / (share - start.share), 1e9));
  constexpr int kWidth = 20;
  writeUnlessStopped(STDERR_FILENO,
                     fmt::format("\r{} [{:<{}}] {:.0f}%, {}:{:02}:{:02} left\033[K", task,
                                 std::string(static_cast<std::size_t>(share * kWidth), '#'), kWidth,
                                 100 * share, left / 3600, left / 60 % 60, left % 60),
                     stop_);
  drawn_ = now;
  visible_ = true;
}

void ProgressLine::hideDuring(const std::function<void()>& write) {
  const std::lock_guard lock(mutex_);
  erase();
  write();
}

void ProgressLine::erase() {
  if (std::exchange(visible_, false)) writeUnlessStopped(STDERR_FILENO, "\r\033[K", stop_);
}

}  // namespace fermata
