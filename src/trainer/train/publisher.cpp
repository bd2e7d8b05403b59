#include "trainer/train/publisher.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <system_error>
#include <utility>
#include <vector>

#include "fermata/checksum.hpp"
#include "trainer/formats/npz.hpp"
#include "trainer/train/file_names.hpp"
#include "trainer/train/receipt.hpp"

namespace fermata::trainer {
namespace {

/// Whether the file is published for people and other tools, who may edit it.
bool isForOthers(const std::string& file) { return file == kOptionsFile || file == kDecoderFile; }

std::set<std::string> ourChecksums(CheckpointStore& store, const Receipt& receipt) {
  std::set<std::string> checksums;
  for (const auto& [name, checksum] : receipt.checksums) checksums.insert(checksum);
  for (const Generation& generation : store.generations()) {
    for (const auto& [name, record] : generation.files) checksums.insert(record.checksum);
    // A kill may have come before the files that this generation took over were replaced.
    const Path replaced = generation.directory / kReplacedFile;
    if (receipt.generation >= generation.id || !store.fileSystem().exists(replaced)) continue;
    std::istringstream lines(readFile(store.fileSystem(), replaced));
    for (std::string line; std::getline(lines, line);) checksums.insert(line);
  }
  return checksums;
}

}  // namespace

Publisher::Publisher(FileSystem& files, Path model, LogSink log)
    : files_(files), model_(std::move(model)), log_(std::move(log)) {}

void Publisher::requireFreeNames(const StopToken& stop) const {
  for (const std::string& file : kStateFiles) {
    if (inspect(file, "", {}, stop) == Found::Damaged) {
      throw InputError(
          fmt::format("'{}' is damaged, and there is no checkpoint to fall back on. Copy it "
                      "again, or give --no-reload once to start afresh",
                      publishedPath(model_, file).string()));
    }
  }
  for (const std::string& file : kStateFiles) {
    if (const Path path = publishedPath(model_, file); files_.exists(path)) {
      throw InputError(fmt::format(
          "'{}' exists, but there is no checkpoint to resume, nor a whole set of the model with "
          "its .optimizer.npz and .progress.yml. To train on from its weights, give the model as "
          "--pretrained-model, with a new --model; to replace it, give --no-reload once",
          path.string()));
    }
  }
}

Facts Publisher::checksums(const StopToken& stop) const {
  Facts found;
  for (const std::string& file : kStateFiles) {
    const Path path = publishedPath(model_, file);
    if (files_.exists(path)) found[file] = checksumOfFile(files_, path, stop);
  }
  return found;
}

bool Publisher::holdsOtherRun(CheckpointStore& store, const StopToken& stop) const {
  const std::set<std::string> ours =
      store.generations().empty() ? std::set<std::string>()
                                  : ourChecksums(store, readReceipt(files_, store.directory()));
  // The small file comes first, and mostly settles it.
  const std::array set{kProgressFile, kModelFile, kOptimizerFile};
  return std::all_of(set.begin(), set.end(), [&](const std::string& file) {
    return inspect(file, "", ours, stop) == Found::Foreign;
  });
}

void Publisher::publish(const Generation& generation, const StopToken& stop) const {
  Receipt receipt{.generation = generation.id};
  const auto place = [&](const std::string& file, auto intoPlace) {
    intoPlace(files_, generation.directory / file, publishedPath(model_, file), stop);
    receipt.checksums[file] = generation.files.at(file).checksum;
  };
  place(kModelFile, linkIntoPlace);
  place(kOptimizerFile, linkIntoPlace);
  // People edit small files in place, so those are copies: an edit must not reach the generation.
  place(kOptionsFile, copyIntoPlace);
  place(kDecoderFile, copyIntoPlace);
  files_.syncDirectory(directoryOf(model_));
  place(kProgressFile, copyIntoPlace);
  files_.syncDirectory(directoryOf(model_));
  // Should this be lost, the next start merely publishes again.
  writeReceipt(files_, storePath(model_), receipt);
}

bool Publisher::isSound(const Path& path, const StopToken& stop) const {
  if (path.extension() != ".npz") {
    // Both Marian's progress file and ours end with this key, so one that was cut short lacks it.
    return factsOf(readFile(files_, path)).contains("seed-corpus");
  }
  try {
    NpzReader(files_, path, stop).verify();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

/// A file is known by its checksum alone. Copying over it keeps its inode, and writes through the
/// link into the generation.
Publisher::Found Publisher::inspect(const std::string& file, const std::string& current,
                                    const std::set<std::string>& ours,
                                    const StopToken& stop) const {
  const Path path = publishedPath(model_, file);
  if (!files_.exists(path)) return Found::Missing;
  try {
    const std::string checksum = checksumOfFile(files_, path, stop);
    if (checksum == current) return Found::Current;
    if (ours.contains(checksum)) return Found::Ours;
    return isForOthers(file) || isSound(path, stop) ? Found::Foreign : Found::Damaged;
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::io_error) throw;
    return Found::Damaged;
  }
}

void Publisher::recover(CheckpointStore& store, const Generation& latest,
                        const StopToken& stop) const {
  Receipt receipt = readReceipt(files_, store.directory());
  const bool completed = receipt.generation == latest.id;
  const std::set<std::string> ours = ourChecksums(store, receipt);
  bool current = completed;
  std::vector<std::string> damaged;
  std::vector<std::string> objections;

  for (const std::string& file :
       {kModelFile, kOptimizerFile, kProgressFile, kOptionsFile, kDecoderFile}) {
    const Found found = inspect(file, latest.files.at(file).checksum, ours, stop);
    const std::string path = publishedPath(model_, file);
    const bool removed = found == Found::Missing && completed && file == kModelFile;
    // Once a publish is complete, even an earlier model of ours is there by the user's hand.
    const bool changed =
        found == Found::Foreign || (found == Found::Ours && completed && file == kModelFile);
    if (changed && isForOthers(file)) {
      log_(LogLevel::Warning, fmt::format("'{}' was edited, and the next save replaces it", path));
    } else if (changed || removed) {
      objections.push_back(fmt::format("'{}' has been {} (this run's is '{}')", path,
                                       removed ? "removed" : "changed",
                                       (latest.directory / file).string()));
    } else if (found != Found::Current) {
      current = false;
      if (found == Found::Damaged) damaged.push_back(path);
    }
  }
  if (!objections.empty()) {
    throw InputError(fmt::format(
        "{}. To resume the run, move any changed file away and copy this run's in its place. To "
        "train on from other weights, give them as --pretrained-model with a new --model. To start "
        "afresh, give --no-reload once",
        fmt::join(objections, "; ")));
  }
  if (current) return;

  log_(completed ? LogLevel::Warning : LogLevel::Info,
       fmt::format("Publishing the files of '{}' again, from '{}'", model_.string(),
                   latest.directory.string()));
  store.prune(stop);  // A full disk may be what cut the last attempt short.
  try {
    // From here on, a missing file must not look like the user's doing.
    receipt.generation = 0;
    writeReceipt(files_, store.directory(), receipt);
    files_.syncDirectory(store.directory());
    for (const std::string& path : damaged) {
      files_.rename(path, path + ".damaged");
      log_(LogLevel::Warning, fmt::format("'{0}' is damaged, and is now '{0}.damaged'", path));
    }
    publish(latest, stop);
  } catch (const std::system_error& error) {
    throw SaveError(error.what());
  }
}

}  // namespace fermata::trainer
