// Finds the file that a path really leads to, and compares paths.

#pragma once

#include <fnmatch.h>

#include <string_view>

#include "fermata/file_system.hpp"

namespace fermata {

inline std::string inQuotes(const std::filesystem::path& path) { return "'" + path.string() + "'"; }

/// Returns a path that still holds after a `chdir`, without asking the file system. It doesn't
/// throw.
inline Path absolutePath(const Path& path) {
  std::error_code error;
  const Path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

/// Returns the file that a write to `path` would reach, as an absolute path without links. Neither
/// the file nor the target of a link has to exist. It doesn't throw.
inline Path resolved(Path path) {
  namespace fs = std::filesystem;
  std::error_code error;
  constexpr int kMaxLinks = 40;  // The kernel has the same limit.
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, error); ++links)
    path = directoryOf(path) / fs::read_symlink(path, error);
  const Path canonical = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : canonical;
}

/// Whether a shell pattern, which may use the extensions of ksh, matches the whole path.
inline bool matches(const std::string& pattern, const Path& file) {
  return ::fnmatch(pattern.c_str(), file.c_str(), FNM_EXTMATCH) == 0;
}

/// Whether a mirror's destination is a URL. rclone's own "remote:path" counts, since it must not
/// pass for a folder on this machine.
inline bool isRemote(std::string_view destination) {
  return destination.find(':') < destination.find('/');
}

inline bool isSameFile(const Path& a, const Path& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored);
}

}  // namespace fermata
