// Watches for the stop file, on a thread that can be abandoned if the file system hangs.

#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <thread>

#include "fermata/stop.hpp"

namespace fermata::detail {

/// Stops a source when a file appears. A network file system sends no notice of a new file, so this
/// has to poll, and a poll may never return.
class StopFileWatcher {
 public:
  /// Borrows `stop`. Throws `std::system_error`.
  StopFileWatcher(StopSource& stop, const std::filesystem::path& file);
  ~StopFileWatcher();

  bool hasChecked() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;  // The thread may outlive this object.
  std::future<void> ended_;
  std::thread thread_;
};

}  // namespace fermata::detail
