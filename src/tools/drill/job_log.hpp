// Follows the lines that one start of a job appends to its log.

#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "fermata/file_system.hpp"
#include "tools/drill/job_event.hpp"

namespace fermata::tools {

class JobLog {
 public:
  /// Starts at the end of the file, which it creates if need be. Throws `std::system_error`.
  explicit JobLog(const Path& file);

  /// Returns an event for each new line, without its time. A carriage return ends a line too.
  std::vector<JobEvent> take();
  /// Reads to the end, and returns the last few lines.
  std::vector<std::string> lastLines();

 private:
  bool readMore(std::vector<JobEvent>& events);
  void endLine(std::vector<JobEvent>& events);

  Descriptor file_;
  std::string line_;
  std::deque<std::string> last_;
};

}  // namespace fermata::tools
