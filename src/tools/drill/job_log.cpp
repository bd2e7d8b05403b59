#include "tools/drill/job_log.hpp"

#include <fcntl.h>

#include <array>

#include "checkpoint/open_file.hpp"

namespace fermata::tools {

JobLog::JobLog(const Path& file)
    : file_(::open(file.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666)) {
  if (file_.get() < 0) detail::fail("read", file);
  ::lseek(file_.get(), 0, SEEK_END);
}

std::vector<JobEvent> JobLog::take() {
  std::vector<JobEvent> events;
  readMore(events);
  return events;
}

std::vector<std::string> JobLog::lastLines() {
  constexpr off_t kTail = 1 << 20;
  const off_t position = ::lseek(file_.get(), 0, SEEK_CUR);
  ::lseek(file_.get(), std::max(position, ::lseek(file_.get(), 0, SEEK_END) - kTail), SEEK_SET);
  std::vector<JobEvent> unused;
  while (readMore(unused)) {
  }
  endLine(unused);
  return {last_.begin(), last_.end()};
}

bool JobLog::readMore(std::vector<JobEvent>& events) {
  constexpr std::size_t kLongestLine = 200;
  std::array<char, 1 << 16> buffer;
  const ssize_t size = ::read(file_.get(), buffer.data(), buffer.size());
  for (const char character : std::span(buffer).first(std::max<ssize_t>(size, 0))) {
    if (character == '\n' || character == '\r') {
      endLine(events);
    } else if (line_.size() < kLongestLine ||
               (line_.size() < kLongestLine + 3 && (character & 0xc0) == 0x80)) {
      line_ += character;  // The cut never splits a character of UTF-8.
    }
  }
  return size > 0;
}

void JobLog::endLine(std::vector<JobEvent>& events) {
  constexpr std::size_t kLinesKept = 6;
  std::string line = std::exchange(line_, "");
  if (line.find_first_not_of(" \t") == std::string::npos) return;
  events.push_back({Activity::Printed, patternOfLine(line)});
  last_.push_back(std::move(line));
  if (last_.size() > kLinesKept) last_.pop_front();
}

}  // namespace fermata::tools
