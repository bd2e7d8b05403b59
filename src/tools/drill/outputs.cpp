#include "tools/drill/outputs.hpp"

#include <fmt/format.h>

#include <filesystem>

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
/// stop changes the numbers of a store's checkpoints, so only the newest counts, and is called
/// "latest".
std::map<Path, Path> filesBelow(const Path& folder) {
  std::map<Path, Path> files;
  const bool isStore = fs::exists(folder / CheckpointStore::kLockName);
  const auto generations = isStore ? CheckpointStore(folder, {}, {.readOnly = true}).generations()
                                   : std::vector<Generation>();
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const bool isStoresOwn = name == CheckpointStore::kLockName || name == LastRun::kFileName ||
                             (name.starts_with('0') && entry.is_directory());
    if (isStoresOwn && !generations.empty()) continue;
    if (entry.is_regular_file()) files[entry] = entry;
    if (entry.is_directory() && !entry.is_symlink()) files.merge(filesBelow(entry));
  }
  if (generations.empty()) return files;
  for (const auto& [name, record] : generations.front().files)
    files[folder / "latest" / name] = generations.front().path(name);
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
    if (fs::exists(folder / name)) continue;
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
