// This file gives tests temporary directories, and small helpers for files, logs and errors.

#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/log.hpp"

namespace fermata::test {

/// A temporary directory, which the destructor removes with all its contents.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const Path& path() const { return path_; }
  std::string operator/(const Path& name) const { return path_ / name; }
  /// Returns the file's path.
  std::string write(const Path& name, std::string_view content) const;

 private:
  Path path_;
};

std::string slurp(const Path& file);
/// Writes in place, through any link, as `cp` does.
void overwrite(const Path& file, std::string_view content);
void flipBit(const Path& file, std::size_t byte);
std::vector<std::string> namesIn(const Path& directory);
/// Returns the checksum and modification time of each file under `directory`.
std::map<std::string, std::string> snapshot(const Path& directory);

/// Returns the snapshot without last-run.yml, which records how a run's last process ended.
std::map<std::string, std::string> savedState(const Path& directory);

/// Returns the full path of a file in the source tree.
Path sourcePath(const Path& relative);

/// Returns a sink that appends each line to `text`.
LogSink logInto(std::string& text);

/// Returns the message of the `Error` that `action` throws.
template <class Error, class Action>
std::string messageOf(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace fermata::test
