// Watches a job's folder and all folders in it, with inotify.

#pragma once

#include <sys/inotify.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "fermata/file_system.hpp"
#include "tools/drill/job_event.hpp"

namespace fermata::tools {

/// It watches from the folder's parent down, because a job may remove its folder and make it again.
/// It sees only what processes on this machine do, and leaves out logs.
class FolderWatch {
 public:
  /// Throws `std::system_error`.
  FolderWatch(Path folder, bool withReads);

  /// It is readable when there are events.
  int descriptor() const { return inotify_.get(); }
  /// Returns the events since the last call, without their times. It doesn't wait.
  std::vector<JobEvent> take();

 private:
  void watchBelow(const Path& folder, bool reportFiles);
  void translate(const inotify_event& raw);
  void translateFileEvent(std::uint32_t mask, const Path& path);
  JobEvent& add(Activity activity, const Path& path);

  Path folder_;
  std::uint32_t mask_;
  Descriptor inotify_;
  std::map<int, Path> watched_;
  std::set<Path> writing_;
  std::set<Path> read_;
  Path movedFrom_;
  std::uint32_t moveCookie_ = 0;
  std::vector<JobEvent> events_;
};

}  // namespace fermata::tools
