// Owns the folder in which a drill runs its command.
//
// Every run has the same path, so that outputs which mention their own path are equal. A run that
// is kept is then renamed, and its log lies beside it.

#pragma once

#include <functional>
#include <string>

#include "fermata/file_system.hpp"

namespace fermata::tools {

/// Its calls throw `std::system_error`.
class DrillFolder {
 public:
  /// Throws `InputError` if it can't make a folder in `parent`.
  explicit DrillFolder(const Path& parent);

  const Path& path() const { return path_; }
  /// The folder that the command gets.
  Path forJob() const { return path_ / "running" / "dir"; }
  Path logOf(const std::string& run) const { return path_ / (run + ".log"); }

  void beginRun() const;
  /// Returns where the command's folder is now.
  Path keepRun(const std::string& run) const;
  void discardRun(const std::string& run) const;
  void discard() const;
  /// Moves the present run, if there is one, out of the way of another that `work` makes and ends.
  void setAside(const std::function<void()>& work) const;

 private:
  Path path_;
};

}  // namespace fermata::tools
