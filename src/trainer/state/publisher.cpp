#include "trainer/state/publisher.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <system_error>
#include <utility>

#include "base/renaming.hpp"
#include "base/save_error.hpp"
#include "trainer/formats/npz.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/state/file_identity.hpp"
#include "trainer/state/set_aside.hpp"
#include "trainer/state/staged_files.hpp"

namespace fermata::trainer {
namespace {

/// Whether the file is published for people and other tools, who may edit it.
bool isForOthers(const std::string& file) { return file == kOptionsFile || file == kDecoderFile; }

/// Says how a published file has changed, and how to resume the run.
std::string describeChange(const std::string& path, bool removed, const Generation& latest,
                           const std::string& file) {
  if (latest.lost.contains(file)) {
    return fmt::format(
        "'{}' has been changed. To resume the run, move it away: the same command then writes this "
        "run's again",
        path);
  }
  return fmt::format("'{}' has been {}. To resume the run, {}copy '{}' in its place", path,
                     removed ? "removed" : "changed", removed ? "" : "move it away and ",
                     (latest.directory / file).string());
}

}  // namespace

Publisher::Publisher(FileSystem& files, Path model, Path store, LogSink log)
    : files_(files), model_(std::move(model)), store_(std::move(store)), log_(std::move(log)) {}

void Publisher::learnOurChecksums(CheckpointStore& store) {
  const PublishRecord published = readPublishRecord(files_, store.directory());
  const std::vector<Generation> generations = store.generations();
  if (generations.empty()) return;  // Then the files are all that there is of the run.
  for (const auto& [name, checksum] : published.checksums) ours_.insert(checksum);
  for (const Generation& generation : generations) {
    for (const auto& [name, record] : generation.files) ours_.insert(record.checksum);
    // A kill may have come before the files that this generation took over were replaced.
    const Path replaced = generation.directory / kReplacedFile;
    if (published.generation >= generation.id || !files_.exists(replaced)) continue;
    std::istringstream lines(readFile(files_, replaced));
    for (std::string line; std::getline(lines, line);) ours_.insert(line);
  }
}

void Publisher::requireFreeNames(const StopToken& stop) {
  for (const std::string& file : kStateFiles) {
    if (inspect(file, "", stop) == Found::Damaged) {
      throw InputError(
          fmt::format("'{}' is damaged, and there is no checkpoint to fall back on. Copy it "
                      "again, or give --no-reload once to start afresh",
                      publishedPath(model_, file).string()));
    }
  }
  for (const std::string& file : kStateFiles) {
    const Path path = publishedPath(model_, file);
    if (files_.isLink(path) && !files_.exists(path)) {
      throw InputError(fmt::format(
          "'{}' is a link, and a save can't write through it. To keep the run elsewhere, name that "
          "place in --model, or link its whole folder",
          path.string()));
    }
    if (files_.exists(path)) {
      throw InputError(fmt::format(
          "'{}' exists, but there is no checkpoint to resume, nor a whole set of the model with "
          "its .optimizer.npz and .progress.yml. To train on from its weights, give the model as "
          "--pretrained-model, with a new --model; to replace it, give --no-reload once",
          path.string()));
    }
  }
}

bool Publisher::holdsLoneModel(const StopToken& stop) {
  const auto isTaken = [&](const std::string& file) {
    return files_.isLink(publishedPath(model_, file)) || files_.exists(publishedPath(model_, file));
  };
  return !isTaken(kOptimizerFile) && !isTaken(kProgressFile) &&
         inspect(kModelFile, "", stop) == Found::Foreign;
}

FileChecksums Publisher::checksums(FileChecksums expected, const StopToken& stop) const {
  FileChecksums found;
  for (const std::string& file : kStateFiles) {
    const Path path = publishedPath(model_, file);
    if (files_.exists(path)) found[file] = identify(files_, path, stop, expected[file]);
  }
  return found;
}

FileChecksums Publisher::takeOver(CheckpointStore& store, const FileChecksums& expected,
                                  const StopToken& stop) {
  learnOurChecksums(store);
  for (const std::string& file : kStateFiles)
    stamps_[file] = files_.stamp(publishedPath(model_, file));
  FileChecksums found = checksums(expected, stop);
  for (const auto& [name, checksum] : found) ours_.insert(checksum);
  return found;
}

bool Publisher::holdsOtherSave(CheckpointStore& store, const StopToken& stop) {
  learnOurChecksums(store);
  const std::vector<Generation> generations = store.generations();
  const std::uint64_t newest = generations.empty() ? 0 : generations.front().id;
  PublishRecord published = readPublishRecord(files_, store.directory());
  // The small file comes first, and usually decides the answer.
  const std::array set{kProgressFile, kModelFile, kOptimizerFile};
  const auto isRestored = [&](const std::string& file) {
    return inspect(file, published.checksums[file], stop) == Found::Current;
  };
  if (newest != 0 && published.overrules(generations.front()) &&
      std::ranges::all_of(set, isRestored))
    return true;

  // Once a publish is complete, only the user can have put one of the run's earlier saves there.
  const bool completed = newest != 0 && published.generation == newest;
  return std::ranges::all_of(set, [&](const std::string& file) {
    const Found found = inspect(file, completed ? published.checksums[file] : "", stop);
    return found == Found::Foreign || (found == Found::Ours && completed);
  });
}

void Publisher::passOver(const Generation& newest, const FileChecksums& checksums) {
  restored_ = PublishRecord{.checksums = checksums, .passesOver = newest.id};
}

void Publisher::makeWayFor(CheckpointStore& store, const Generation& fetched,
                           const StopToken& stop) {
  learnOurChecksums(store);
  for (const auto& [name, record] : fetched.files) ours_.insert(record.checksum);
  // As in `recover`, a missing file must not look as if the user had removed it.
  writePublishRecord(files_, store_, {.checksums = readPublishRecord(files_, store_).checksums});
  files_.syncDirectory(store_);
  for (const std::string& file : kStateFiles) setAsideIfForeign(file, stop);
  files_.syncDirectory(directoryOf(model_));
}

void Publisher::announceSave() const {
  if (restored_) return writePublishRecord(files_, store_, *restored_);
  supersedePublishRecord(files_, store_);
}

void Publisher::setAsideIfForeign(const std::string& file, const StopToken& stop) {
  const Path path = publishedPath(model_, file);
  const bool isKept =
      file == kModelFile && std::exchange(keepsModel_, false) && files_.exists(path);
  if (!isKept && !files_.isLink(path)) {
    const std::string stamp = files_.stamp(path);
    if (!files_.exists(path) || (!stamp.empty() && stamp == stamps_[file])) return;
    const auto isOurs = [&](const std::string& checksum) { return ours_.contains(checksum); };
    if (isOurs(identify(files_, path, stop, isOurs))) return;
  }
  setForeignAside(files_, path, log_);
}

void Publisher::publish(const Generation& generation, const StopToken& stop) {
  if (restored_ && generation.id > restored_->passesOver) restored_.reset();
  PublishRecord published{.generation = generation.id};
  const bool stages = store_.filename() != storePath(model_).filename();
  const auto place = [&](const std::string& file, auto intoPlace) {
    ours_.insert(published.checksums[file] = generation.files.at(file).checksum);
    const Path from = generation.directory / file;
    if (stages) return intoPlace(files_, from, stagedPath(model_, file), stop);
    setAsideIfForeign(file, stop);
    intoPlace(files_, from, publishedPath(model_, file), stop);
    stamps_[file] = files_.stamp(publishedPath(model_, file));
  };
  place(kModelFile, linkIntoPlace);
  place(kOptimizerFile, linkIntoPlace);
  // People edit small files in place, so those are copies: an edit must not reach the generation.
  place(kOptionsFile, copyIntoPlace);
  place(kDecoderFile, copyIntoPlace);
  files_.syncDirectory(directoryOf(model_));
  place(kProgressFile, copyIntoPlace);
  if (stages) {
    for (const auto& [file, checksum] : published.checksums) setAsideIfForeign(file, stop);
    placeStagedFiles(files_, model_);
    for (const auto& [file, checksum] : published.checksums)
      stamps_[file] = files_.stamp(publishedPath(model_, file));
  }
  files_.syncDirectory(directoryOf(model_));
  // If this record is lost, the next start simply publishes again.
  writePublishRecord(files_, store_, published);
}

bool Publisher::isSound(const Path& path, const StopToken& stop) const {
  if (path.extension() != ".npz") {
    // Both Marian's progress file and ours end with this key, so one that was cut short lacks it.
    return optionValuesOf(readFile(files_, path)).contains("seed-corpus");
  }
  try {
    NpzReader(files_, path, stop).verify();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

/// Only its checksum identifies a file. Copying over a file keeps its inode, and writes through the
/// link into the generation.
Publisher::Found Publisher::inspect(const std::string& file, const std::string& current,
                                    const StopToken& stop) {
  const Path path = publishedPath(model_, file);
  if (!files_.exists(path)) return Found::Missing;
  const std::string stamp = files_.stamp(path);
  stamps_.erase(file);
  std::string checksum;
  try {
    checksum = identify(files_, path, stop, [&](const std::string& found) {
      return found == current || ours_.contains(found);
    });
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::io_error) throw;
    return Found::Damaged;
  }
  if (checksum != current && !ours_.contains(checksum))
    return isForOthers(file) || isSound(path, stop) ? Found::Foreign : Found::Damaged;
  stamps_[file] = stamp;
  return checksum == current ? Found::Current : Found::Ours;
}

Publisher::Recovery Publisher::check(CheckpointStore& store, const Generation& latest,
                                     const StopToken& stop) {
  learnOurChecksums(store);
  const bool completed = readPublishRecord(files_, store.directory()).generation == latest.id;
  Recovery recovery{.needed = !completed || !latest.lost.empty(), .unexpected = completed};
  std::vector<std::string> objections;

  for (const std::string& file :
       {kModelFile, kOptimizerFile, kProgressFile, kOptionsFile, kDecoderFile}) {
    const std::string path = publishedPath(model_, file);
    const bool isLost = latest.lost.contains(file);
    // The store verifies the generation's files, so a link to one of them needs no second reading.
    if (!isLost && files_.isSameFile(path, latest.directory / file)) {
      stamps_[file] = files_.stamp(path);
      continue;
    }
    const Found found = inspect(file, latest.files.at(file).checksum, stop);
    const bool isPublishedModel = completed && file == kModelFile;
    // If the model was overwritten and then removed, the user has undone a mistake.
    const bool removed = found == Found::Missing && isPublishedModel && !isLost;
    const bool changed = found == Found::Foreign || (found == Found::Ours && isPublishedModel);
    if (changed && isForOthers(file)) {
      log_(LogLevel::Warning,
           fmt::format("'{}' was edited, and the next save sets it aside", path));
    } else if (changed || removed) {
      objections.push_back(describeChange(path, removed, latest, file));
    } else if (found != Found::Current) {
      recovery.needed = true;
      if (found == Found::Damaged) recovery.damaged.emplace_back(path);
    }
  }
  if (objections.empty()) return recovery;
  throw InputError(fmt::format(
      "{}. To train on from other weights, give them as --pretrained-model with a new --model. To "
      "start afresh, give --no-reload once",
      fmt::join(objections, ". ")));
}

Generation Publisher::rollBack(CheckpointStore& store, std::uint64_t id) {
  learnOurChecksums(store);
  Generation copy = store.rollBack(id, [&] { announceSave(); });
  saving([&] { publish(copy); });
  return copy;
}

void Publisher::recover(const Recovery& recovery, const Generation& latest, const StopToken& stop) {
  log_(recovery.unexpected ? LogLevel::Warning : LogLevel::Info,
       fmt::format("Publishing the files of '{}' again, from '{}'", model_.string(),
                   latest.directory.string()));
  saving([&] {
    // From here on, a missing file must not look as if the user had removed it.
    writePublishRecord(files_, store_,
                       restored_.value_or(PublishRecord{
                           .checksums = readPublishRecord(files_, store_).checksums}));
    files_.syncDirectory(store_);
    for (const Path& path : recovery.damaged) setAside(files_, path, ".damaged", "damaged", log_);
    publish(latest, stop);
  });
}

}  // namespace fermata::trainer
