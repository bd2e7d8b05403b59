// Describes what the drill can see any job do: print a line, or touch a file in its folder.

#pragma once

#include <chrono>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace fermata::tools {

using Seconds = std::chrono::duration<double>;

enum class Activity {
  Printed,
  Read,
  Began,    ///< It created a file or a folder, or began to change a file.
  Wrote,    ///< It wrote once more to that file, which is still open.
  Closed,   ///< It closed a file that was open for writing.
  Renamed,  ///< A rename or a link made the path appear whole.
  Removed,
};

struct JobEvent {
  Activity activity;
  /// A path relative to the job's folder, or the `patternOfLine` of a line.
  std::string subject;
  std::string renamedFrom;
  bool isFolder = false;
  /// The file was found in a new folder before that was watched, so its own events were missed.
  bool wasFound = false;
  Seconds time{0};  ///< Since the job's start.

  bool changesFolder() const { return activity >= Activity::Began; }
  bool completesFile() const {
    return activity == Activity::Closed || activity == Activity::Renamed;
  }
};

/// An activity and a pattern. Events that differ only in their numbers are of one kind.
using EventKind = std::pair<Activity, std::string>;
EventKind kindOf(const JobEvent& event);

/// Replaces each number with '#'.
std::string patternOfPath(std::string_view path);
/// Keeps the first few letters, which the lines of one progress report have in common.
std::string patternOfLine(std::string_view line);

/// Whether the pattern of `path`, or of a folder that it lies in, is among `patterns`.
bool liesIn(const std::set<std::string>& patterns, std::string_view path);

/// A log says how often its job was restarted, so it is neither state nor part of a save.
inline bool isLog(std::string_view path) { return path.ends_with(".log"); }

}  // namespace fermata::tools
