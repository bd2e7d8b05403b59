// Renames a file that would otherwise be overwritten.

#pragma once

#include <string>

#include "base/paths.hpp"
#include "fermata/file_system.hpp"
#include "fermata/log.hpp"

namespace fermata {

/// Renames `file` to a free name, by adding `ending` and perhaps a number. It warns that the file
/// is `what`, and returns the new name.
inline Path setAside(FileSystem& files, const Path& file, const char* ending, const char* what,
                     const LogSink& log) {
  std::string name = file.string() + ending;
  for (int number = 2; files.isLink(name) || files.exists(name); ++number)
    name = file.string() + ending + std::to_string(number);
  files.rename(file, name);
  log(LogLevel::Warning, inQuotes(file) + " is " + what + ", and is now " + inQuotes(name));
  return name;
}

}  // namespace fermata
