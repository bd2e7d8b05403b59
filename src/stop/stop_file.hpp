#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <thread>

#include "fermata/stop.hpp"

namespace fermata::detail {

/// Stops a source when a file appears. A network file system tells nobody of a new file, so it has
/// to be asked, and its answer may never come.
class StopFileWatcher {
 public:
  /// Borrows `stop`. Throws `std::system_error`.
  StopFileWatcher(StopSource& stop, const std::filesystem::path& file);
  ~StopFileWatcher();

  bool hasLooked() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;  // The thread may outlive this object.
  std::future<void> ended_;
  std::thread thread_;
};

}  // namespace fermata::detail
