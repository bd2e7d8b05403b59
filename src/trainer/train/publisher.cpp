#include "trainer/train/publisher.hpp"

#include <fmt/core.h>

#include <system_error>
#include <utility>
#include <vector>

#include "fermata/checksum.hpp"
#include "trainer/formats/npz.hpp"
#include "trainer/train/facts.hpp"
#include "trainer/train/file_names.hpp"

namespace fermata::trainer {
namespace {

bool holds(const Generation& generation, const std::string& file, const std::string& checksum) {
  const auto record = generation.files.find(file);
  return record != generation.files.end() && record->second.checksum == checksum;
}

std::string markerText(const Generation& generation) {
  return generation.directory.filename().string() + "\n";
}

}  // namespace

Publisher::Publisher(FileSystem& files, Path model, LogSink log)
    : files_(files), model_(std::move(model)), log_(std::move(log)) {}

/// Names the last generation whose publishing was completed.
Path Publisher::marker() const { return storePath(model_) / "published"; }

void Publisher::requireFreeNames() const {
  for (const std::string& file : {kModelFile, kOptimizerFile, kProgressFile}) {
    if (const Path path = publishedPath(model_, file); files_.exists(path)) {
      throw InputError(fmt::format(
          "'{}' exists, but '{}' has no checkpoint to resume. To train on from its weights, give "
          "the model as --pretrained-model, with a new --model; to start afresh, move its files "
          "away",
          path.string(), storePath(model_).string()));
    }
  }
}

void Publisher::publish(const Generation& generation) const {
  // People edit small files in place, so those are copies: an edit must not reach the generation.
  const auto copy = [&](const std::string& file) {
    writeIntoPlace(files_, readFile(files_, generation.directory / file),
                   publishedPath(model_, file));
  };
  for (const std::string& file : {kModelFile, kOptimizerFile}) {
    linkIntoPlace(files_, generation.directory / file, publishedPath(model_, file));
  }
  copy(kOptionsFile);
  copy(kDecoderFile);
  files_.syncDirectory(directoryOf(model_));
  copy(kProgressFile);
  files_.syncDirectory(directoryOf(model_));
  // Should this be lost, the next start merely publishes again.
  writeIntoPlace(files_, markerText(generation), marker());
}

void Publisher::keepNumbered(const Draft& draft, std::uint64_t update) const {
  const Path numbered = Path(model_).replace_extension(fmt::format(".iter{}.npz", update));
  linkIntoPlace(files_, draft.directory() / kModelFile, numbered);
  files_.syncDirectory(directoryOf(model_));
}

bool Publisher::isSound(const Path& path, const StopToken& stop) const {
  if (path.extension() != ".npz") return !factsOf(readFile(files_, path)).empty();
  try {
    NpzReader(files_, path, stop).verify();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

/// A file is known by its checksum alone. Copying over it keeps its inode, and writes through the
/// link into the generation.
Publisher::Found Publisher::inspect(const std::string& file, CheckpointStore& store,
                                    const Generation& latest, const StopToken& stop) const {
  const Path path = publishedPath(model_, file);
  if (!files_.exists(path)) return Found::Missing;
  try {
    const std::string checksum = checksumOfFile(files_, path, stop);
    if (holds(latest, file, checksum)) return Found::Current;
    for (const Generation& other : store.generations()) {
      if (holds(other, file, checksum)) return Found::Other;
    }
    return isSound(path, stop) ? Found::Foreign : Found::Damaged;
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::io_error) throw;
    return Found::Damaged;
  }
}

void Publisher::recover(CheckpointStore& store, const Generation& latest,
                        const StopToken& stop) const {
  const bool completed =
      files_.exists(marker()) && readFile(files_, marker()) == markerText(latest);
  bool current = completed;
  std::vector<Path> damaged;

  for (const std::string& file : {kModelFile, kOptimizerFile, kProgressFile}) {
    const Found found = inspect(file, store, latest, stop);
    const std::string path = publishedPath(model_, file);
    const bool removed = found == Found::Missing && completed;
    if (found == Found::Foreign || (removed && file == kModelFile)) {
      throw InputError(fmt::format(
          "'{}' has been {} since this run saved it. To resume the run, copy '{}' there; to start "
          "afresh, remove '{}' with the model's other files, or name a new --model",
          path, removed ? "removed" : "changed", (latest.directory / file).string(),
          store.directory().string()));
    }
    if (found == Found::Damaged) damaged.emplace_back(path);
    current = current && found == Found::Current;
  }
  for (const std::string& file : {kOptionsFile, kDecoderFile}) {
    if (inspect(file, store, latest, stop) != Found::Foreign) continue;
    log_(LogLevel::Warning,
         fmt::format("'{}' was edited, but it is not read and each save replaces it",
                     publishedPath(model_, file).string()));
  }
  if (current) return;

  log_(completed ? LogLevel::Warning : LogLevel::Info,
       fmt::format("Restoring '{}' and its fellows from '{}'", model_.string(),
                   latest.directory.string()));
  try {
    // Without the marker, a crash from here on doesn't look like the user's doing.
    files_.remove(marker());
    files_.syncDirectory(store.directory());
    for (const Path& path : damaged) {
      files_.rename(path, path.string() + ".damaged");
      log_(LogLevel::Warning,
           fmt::format("'{0}' is damaged, and is now '{0}.damaged'", path.string()));
    }
    publish(latest);
  } catch (const std::system_error& error) {
    throw SaveError(error.what());
  }
}

}  // namespace fermata::trainer
