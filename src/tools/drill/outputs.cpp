#include "tools/drill/outputs.hpp"

#include <fmt/format.h>

#include <filesystem>

#include <set>
#include "checkpoint/layout.hpp"
#include "fermata/checksum.hpp"
#include "fermata/last_run.hpp"

namespace fermata::tools {
namespace {

namespace fs = std::filesystem;

bool isComparable(const Path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) && file.extension() != ".log";
}

std::vector<Path> namedOutputs(const std::vector<std::string>& command, const Path& folder) {
  const std::string mark = std::string(kFolderMark) + "/";
  std::vector<Path> named;
  for (const std::string& word : command) {
    for (auto at = word.find(mark); at != std::string::npos; at = word.find(mark, at + 1)) {
      // The word may be a line for a shell.
      const std::string rest = word.substr(at + mark.size());
      for (const std::string& name : {rest, rest.substr(0, rest.find_first_of(" \t\n\"';|&)"))}) {
        if (isComparable(folder / name)) named.emplace_back(name);
      }
    }
  }
  return named;
}

/// Returns the files in `folder` and below, keyed by the paths under which they are compared. A
/// stop changes the numbers of a store's checkpoints, so only the newest counts, as "@newest".
std::map<Path, Path> filesBelow(const Path& folder) {
  std::map<Path, Path> files;
  std::set<Path> storesOwn;
  std::error_code ignored;
  const auto generations = fs::exists(folder / CheckpointStore::kLockName, ignored)
                               ? CheckpointStore(folder, {}, {.readOnly = true}).generations()
                               : std::vector<Generation>();
  if (!generations.empty()) {
    storesOwn = {CheckpointStore::kLockName, LastRun::kFileName};
    const detail::Listing listing = detail::listStore(FileSystem::posix(), folder);
    for (const auto& entries : {listing.generations, listing.drafts})
      for (const detail::StoreEntry& entry : entries) storesOwn.emplace(entry.name());
    for (const auto& [name, record] : generations.front().files)
      files[folder / "@newest" / name] = generations.front().path(name);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (storesOwn.contains(entry.path().filename())) continue;
    if (entry.is_regular_file(ignored)) files[entry] = entry;
    if (entry.is_directory(ignored) && !entry.is_symlink()) files.merge(filesBelow(entry));
  }
  return files;
}

}  // namespace

Fingerprints fileStampsIn(const Path& folder) {
  Fingerprints stamps;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, ignored)) {
    if (!isComparable(entry) || entry.file_size(ignored) == 0) continue;
    stamps[entry.path()] = FileSystem::posix().stamp(entry);
  }
  return stamps;
}

std::vector<Path> outputsToCompare(const DrillConfig& config, const Path& folder) {
  for (const Path& name : config.compare) {
    if (fs::exists(folder / name) || filesBelow(folder).contains(folder / name)) continue;
    throw InputError(fmt::format("--compare names '{}', but the command left none in '{}'",
                                 name.string(), folder.string()));
  }
  if (!config.compare.empty()) return config.compare;
  std::vector<Path> outputs = namedOutputs(config.command, folder);
  if (!outputs.empty()) return outputs;
  for (const auto& [path, file] : filesBelow(folder)) {
    if (isComparable(file)) outputs.push_back(path.lexically_relative(folder));
  }
  if (!outputs.empty()) return outputs;
  throw InputError(fmt::format("the command left no file to compare in '{}'", folder.string()));
}

Fingerprints checksumsOf(const std::vector<Path>& outputs, const Path& folder,
                         const StopToken& stop) {
  Fingerprints checksums;
  const auto add = [&](const Path& path, const Path& file) {
    if (fs::is_regular_file(file))
      checksums[path.lexically_relative(folder)] = checksumOfFile(FileSystem::posix(), file, stop);
  };
  const std::map<Path, Path> all = filesBelow(folder);
  for (const Path& name : outputs) {
    const Path path = folder / name;
    add(path, all.contains(path) ? all.at(path) : path);
    if (!fs::is_directory(path)) continue;
    for (const auto& [below, file] : filesBelow(path)) add(below, file);
  }
  return checksums;
}

}  // namespace fermata::tools
