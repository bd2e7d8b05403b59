#include "trainer/state/model_status.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "trainer/formats/npz.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/state/file_identity.hpp"
#include "trainer/state/publish_record.hpp"
#include "trainer/state/publisher.hpp"

namespace fermata::trainer {
namespace {

/// Inspects a set of files that has no store, such as a plain copy of a run, or Marian's files.
std::optional<TrainingState> inspectFiles(FileSystem& files, const Path& model,
                                          const StopToken& stop, RunStatus& status) {
  std::string& damage = status.checkpoints.emplace_back(StoreReport::Entry{model}).damage;
  try {
    TrainingState record = readProgressFile(files, publishedPath(model, kProgressFile));
    for (const std::string& name : {kModelFile, kOptimizerFile}) {
      const Path file = publishedPath(model, name);
      if (record.fromMarian) {
        NpzReader(files, file, stop).verify();
      } else if (const std::string& checksum = record.fileChecksums.at(name);
                 identify(files, file, stop, checksum) != checksum) {
        throw InputError(fmt::format("'{}' doesn't match its checksum", file.string()));
      }
    }
    return record;
  } catch (const InputError& error) {
    damage = error.what();
  } catch (const std::system_error& error) {
    // A file that this user may not open doesn't count as damaged.
    if (error.code() != std::errc::no_such_file_or_directory) throw;
    damage = error.what();
  }
  return std::nullopt;
}

/// Returns those of the model, optimizer and progress files that have changed since they were last
/// published.
std::vector<std::string> changedFiles(FileSystem& files, const Path& model, PublishRecord published,
                                      const StopToken& stop) {
  FileChecksums found =
      Publisher(files, model, {}, discardLog).checksums(published.checksums, stop);
  std::vector<std::string> changed(kStateFiles.begin(), kStateFiles.end());
  std::erase_if(changed,
                [&](const std::string& name) { return found[name] == published.checksums[name]; });
  return changed;
}

/// Returns the files that the user has changed since a complete publish. A start continues from a
/// restored backup, so this also removes from `report` any generations later than such a backup.
std::vector<std::string> findChangesByHand(FileSystem& files, const Path& model,
                                           StoreReport& report, const StopToken& stop) {
  if (report.inUse || report.generations.empty()) return {};
  const PublishRecord published = readPublishRecord(files, tools::findStoreOf(model));
  CheckpointStore store(tools::findStoreOf(model), stop,
                        {.fileSystem = &files, .readOnly = true, .keepRelative = true});
  const std::vector<Generation> all = store.generations();
  if (!all.empty() && published.overrules(all.front()) &&
      changedFiles(files, model, published, stop).empty())
    std::erase_if(report.generations,
                  [&](const auto& entry) { return entry.id > published.generation; });
  if (report.generations.empty() || report.generations[0].id != published.generation) return {};
  return changedFiles(files, model, published, stop);
}

}  // namespace

RunStatus statusOf(FileSystem& files, const Path& model, const StopToken& stop) {
  const Path store = tools::findStoreOf(model);
  const bool hasStore = files.exists(store);
  const bool hasFiles = files.exists(publishedPath(model, kProgressFile));
  if (!hasStore && !hasFiles) {
    throw InputError(
        fmt::format("there is no run of '{}': neither '{}' nor its .progress.yml exists",
                    model.string(), store.string()));
  }
  StoreReport report = hasStore ? inspectStore(files, store, stop, kDerivedFiles) : StoreReport{};
  const std::vector<std::string> changed = findChangesByHand(files, model, report, stop);
  const bool allChanged = changed.size() == kStateFiles.size();
  if (hasFiles && allChanged) report = {};  // Another set of files has replaced the run's own.
  RunStatus status{.checkpoints = report.generations, .isOfModel = true};
  for (const std::string& name :
       report.generations.empty() ? std::vector<std::string>() : changed) {
    const Path file = publishedPath(model, name);
    status.checkpoints.push_back(
        {file, files.exists(file) ? "it has changed since it was saved" : "it has been removed"});
  }
  const auto sound =
      std::ranges::find_if(report.generations, [](const auto& entry) { return entry.usable; });
  std::optional<TrainingState> saved;
  // A run that saves often may have dropped that generation by now.
  if (report.inUse && hasFiles) {
    saved = readProgressFile(files, publishedPath(model, kProgressFile));
  } else if (sound != report.generations.end()) {
    saved = readProgressFile(files, sound->directory / kProgressFile);
  } else if (report.generations.empty() && hasFiles) {
    saved = inspectFiles(files, model, stop, status);
  }
  if (saved) {
    status.saved = {saved->progress};
    if (saved->fromMarian)
      status.reason = "Marian saved it, and doesn't record why or whether it ended";
    for (const auto& [name, score] : saved->bestScores)
      status.saved->metrics[name] = {score.best, score.stalled};
  }
  status.decide(report, allChanged ? std::nullopt : readLastRun(files, store));
  return status;
}

}  // namespace fermata::trainer
