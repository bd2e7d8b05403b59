#include "tools/drill/drill_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "fermata/errors.hpp"

namespace fermata::tools {

/// The path is absolute, so that the command may change directory. If a shell could misread that
/// path, it stays as it was given.
DrillFolder::DrillFolder(const Path& parent) {
  std::string folder = parent / "fermata-drill-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) {
    throw InputError(fmt::format("cannot make a folder in --dir '{}': {}", parent.string(),
                                 std::generic_category().message(errno)));
  }
  const std::string absolute = std::filesystem::absolute(folder).lexically_normal();
  const bool plain = std::ranges::all_of(absolute, [](unsigned char character) {
    return std::isalnum(character) != 0 ||
           std::string_view("/._-").find(static_cast<char>(character)) != std::string_view::npos;
  });
  path_ = plain ? absolute : folder;
}

void DrillFolder::beginRun() const { std::filesystem::create_directories(forJob()); }

Path DrillFolder::keepRun(const std::string& run) const {
  std::filesystem::rename(forJob().parent_path(), path_ / run);
  return path_ / run / forJob().filename();
}

void DrillFolder::discardRun(const std::string& run) const {
  std::error_code ignored;  // The job may have made a folder read-only.
  std::filesystem::remove_all(keepRun(run).parent_path(), ignored);
  std::filesystem::remove(logOf(run), ignored);
}

void DrillFolder::setAside(const std::function<void()>& work) const {
  if (!std::filesystem::exists(forJob().parent_path())) return work();
  const Path aside = keepRun("aside").parent_path();
  work();
  std::filesystem::rename(aside, forJob().parent_path());
}

void DrillFolder::discard() const {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace fermata::tools
