#pragma once

#include "fermata/file_system.hpp"

namespace fermata::trainer {

/// The file that a write to `path` would reach: an absolute path without links. It need not exist,
/// and neither need the target of a link. It doesn't throw.
inline Path resolved(Path path) {
  namespace fs = std::filesystem;
  std::error_code error;
  constexpr int kMostLinks = 40;  // As the kernel has it.
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links)
    path = directoryOf(path) / fs::read_symlink(path, error);
  const Path canonical = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : canonical;
}

}  // namespace fermata::trainer
