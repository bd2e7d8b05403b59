#include "tools/drill/outputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/paths.hpp"
#include "checkpoint/layout.hpp"
#include "fermata/last_run.hpp"

namespace fermata::tools {
namespace {

namespace fs = std::filesystem;

/// Returns the files in `folder` and below, keyed by the paths under which they are compared.
std::map<Path, Path> filesBelow(const Path& folder) {
  std::map<Path, Path> files;
  std::set<Path> storesOwn;
  std::error_code ignored;
  const auto generations = fs::exists(folder / CheckpointStore::kLockName, ignored)
                               ? CheckpointStore(folder, {}, {.readOnly = true}).generations()
                               : std::vector<Generation>();
  if (!generations.empty()) {
    // These say how the run came to its state. The last three are the trainer's.
    storesOwn = {CheckpointStore::kLockName, LastRun::kFileName, "rollbacks.yml", "published.yml",
                 "superseded.yml",           "written.yml"};
    const detail::Listing listing = detail::listStore(FileSystem::posix(), folder);
    for (const auto& entries : {listing.generations, listing.drafts})
      for (const detail::StoreEntry& entry : entries) storesOwn.emplace(entry.name());
    for (const auto& [name, record] : generations.front().files)
      files[folder / "@newest" / name] = generations.front().path(name);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (storesOwn.contains(entry.path().filename())) continue;
    if (entry.is_regular_file(ignored)) files[entry] = entry;
    if (entry.is_directory(ignored) && !entry.is_symlink()) files.merge(filesBelow(entry));
  }
  return files;
}

bool isWithin(const Path& name, const Path& folder) {
  const Path below = name.lexically_relative(folder);
  return !below.empty() && *below.begin() != "..";
}

/// A pattern may name the file, its last part, or a folder that it lies in.
bool isIgnored(const DrillConfig& config, const Path& name) {
  return std::ranges::any_of(config.ignore, [&](const std::string& pattern) {
    return matches(pattern, name) || matches(pattern, name.filename()) ||
           matches((Path(pattern) / "*").string(), name);
  });
}

}  // namespace

Outputs readOutputs(const DrillConfig& config, const Path& folder, const StopToken& stop) {
  std::map<Path, Path> files = filesBelow(folder);
  // These may lead through a link, or into a store.
  for (const Path& name : config.compare) {
    if (fs::is_regular_file(folder / name)) files.emplace(folder / name, folder / name);
    if (fs::is_directory(folder / name)) files.merge(filesBelow(folder / name));
  }
  Outputs outputs;
  std::map<std::string, fs::file_time_type> times;
  fs::file_time_type newest = fs::file_time_type::min();
  for (const auto& [shown, file] : files) {
    const Path name = shown.lexically_relative(folder).lexically_normal();
    const bool isNamed = std::ranges::count(config.compare, name) > 0;
    const auto holdsIt = [&](const Path& given) { return isWithin(name, given); };
    if (!config.compare.empty() && std::ranges::none_of(config.compare, holdsIt)) continue;
    if (!isNamed && (isLog(name.string()) || isIgnored(config, name))) {
      outputs.ignored.push_back(name);
    } else if (fs::is_regular_file(file)) {
      outputs.files[name] = {
          file.lexically_relative(folder).lexically_normal(), contentOf(file, stop), {}, isNamed};
      newest = std::max(newest, times[name] = fs::last_write_time(file));
    }
  }
  for (auto& [name, output] : outputs.files) output.age = newest - times[name];
  return outputs;
}

void requireOutputs(const DrillConfig& config, const Outputs& outputs, const Path& folder) {
  for (const Path& given : config.compare) {
    const auto isGiven = [&](const auto& file) { return isWithin(file.first, given); };
    if (std::ranges::any_of(outputs.files, isGiven)) continue;
    throw InputError(fmt::format("--compare names '{}', but the command left no such file in '{}'",
                                 given.string(), folder.string()));
  }
  if (outputs.files.empty())
    throw InputError(fmt::format("the command left no file to compare in '{}'", folder.string()));
}

}  // namespace fermata::tools
