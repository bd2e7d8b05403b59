#include "trainer/state/model_status.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "fermata/checksum.hpp"
#include "trainer/formats/npz.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/state/publish_record.hpp"
#include "trainer/state/publisher.hpp"
#include "trainer/train/last_run.hpp"

namespace fermata::trainer {
namespace {

/// For a set of files without a store: a flat copy, or Marian's.
void inspectFiles(FileSystem& files, const Path& model, const StopToken& stop, RunStatus& status) {
  std::string& damage = status.checkpoints.emplace_back(StoreReport::Entry{model}).damage;
  try {
    const TrainingState record = readProgressFile(files, publishedPath(model, kProgressFile));
    for (const std::string& name : {kModelFile, kOptimizerFile}) {
      const Path file = publishedPath(model, name);
      if (record.fromMarian) {
        NpzReader(files, file, stop).verify();
      } else if (checksumOfFile(files, file, stop) != record.fileChecksums.at(name)) {
        throw InputError(fmt::format("'{}' doesn't match its checksum", file.string()));
      }
    }
    status.saved = record;
  } catch (const InputError& error) {
    damage = error.what();
  } catch (const std::system_error& error) {
    // A file that this reader may not open is no damage.
    if (error.code() != std::errc::no_such_file_or_directory) throw;
    damage = error.what();
  }
}

/// Those of the model, optimizer and progress files that are not as a whole publish left them.
std::vector<std::string> changedByHand(FileSystem& files, const Path& model,
                                       const StoreReport& report, const StopToken& stop) {
  PublishRecord published = readPublishRecord(files, storePath(model));
  if (report.inUse || report.generations.empty() ||
      report.generations[0].id != published.generation) {
    return {};
  }
  FileChecksums found = Publisher(files, model, discardLog).checksums(stop);
  std::vector<std::string> changed(kStateFiles.begin(), kStateFiles.end());
  std::erase_if(changed,
                [&](const std::string& name) { return found[name] == published.checksums[name]; });
  return changed;
}

/// A start goes on from a restored backup, so the later generations beside it don't count.
void dropGenerationsAfterBackup(FileSystem& files, const Path& model, StoreReport& report,
                                const StopToken& stop) {
  if (report.inUse || report.generations.empty()) return;
  PublishRecord published = readPublishRecord(files, storePath(model));
  const std::vector<Generation> generations =
      CheckpointStore(storePath(model), stop,
                      {.fileSystem = &files, .readOnly = true, .keepRelative = true})
          .generations();
  if (generations.empty() || !published.overrules(generations.front())) return;
  FileChecksums found = Publisher(files, model, discardLog).checksums(stop);
  const auto isRestored = [&](const auto& name) {
    return found[name] == published.checksums[name];
  };
  if (!std::ranges::all_of(kStateFiles, isRestored)) return;
  std::erase_if(report.generations,
                [&](const auto& entry) { return entry.id > published.generation; });
}

std::string stateOf(const RunStatus& status, const StoreReport& report,
                    const std::optional<LastRun>& note) {
  if (report.inUse) return "running";
  if (status.saved && status.saved->progress.finished &&
      !(note && note->goesBeyond == status.saved->progress.updates))
    return "finished";
  return !report.lockIsKnown && note && note->ending.empty() ? "unknown" : "stopped";
}

bool tellsOfFinish(const LastRun& note) {
  return note.ending.starts_with("reached the end") || note.ending.starts_with("stopped early");
}

std::string reasonOf(const RunStatus& status, const StoreReport& report,
                     const std::optional<LastRun>& note) {
  const bool open = note && note->ending.empty();
  if (report.inUse)
    return "its lock is held" + (report.holder.empty() ? "" : " by " + report.holder);
  if (status.state == "unknown") {
    return fmt::format("process {} on {} has not said that it ended, and no lock can tell",
                       note->process, note->host);
  }
  // The last process's words may be about another checkpoint than the one that counts now.
  const bool finished = status.state == "finished";
  if (note && !open && tellsOfFinish(*note) == finished) return note->ending;
  if (finished) return "its progress file says so";
  if (note && !open) return "the checkpoint that finished it is damaged or gone";
  if (open)
    return fmt::format("process {} on {} ended without a word, as after SIGKILL or a crash",
                       note->process, note->host);
  if (status.saved && status.saved->fromMarian)
    return "Marian saved it, and doesn't record why or whether it ended";
  return "no reason is recorded";
}

}  // namespace

bool RunStatus::verifies() const {
  return std::all_of(checkpoints.begin(), checkpoints.end(),
                     [](const auto& entry) { return entry.damage.empty(); });
}

RunStatus statusOf(FileSystem& files, const Path& model, const StopToken& stop) {
  const Path store = storePath(model);
  const bool hasStore = files.exists(store);
  const bool hasFiles = files.exists(publishedPath(model, kProgressFile));
  if (!hasStore && !hasFiles) {
    throw InputError(
        fmt::format("there is no run of '{}': neither '{}' nor its .progress.yml exists",
                    model.string(), store.string()));
  }
  StoreReport report = hasStore ? inspectStore(files, store, stop, kDerivedFiles) : StoreReport{};
  dropGenerationsAfterBackup(files, model, report, stop);
  const std::vector<std::string> changed = changedByHand(files, model, report, stop);
  const bool allChanged = changed.size() == kStateFiles.size();
  if (hasFiles && allChanged) report = {};  // Another set is in their place.
  RunStatus status{.checkpoints = report.generations};
  for (const std::string& name :
       report.generations.empty() ? std::vector<std::string>() : changed) {
    const Path file = publishedPath(model, name);
    status.checkpoints.push_back(
        {file, files.exists(file) ? "it has changed since it was saved" : "it has been removed"});
  }
  const auto sound = std::find_if(report.generations.begin(), report.generations.end(),
                                  [](const auto& entry) { return entry.usable; });
  // A run that saves often may have dropped that generation by now.
  if (report.inUse && hasFiles) {
    status.saved = readProgressFile(files, publishedPath(model, kProgressFile));
  } else if (sound != report.generations.end()) {
    status.saved = readProgressFile(files, sound->directory / kProgressFile);
  } else if (report.generations.empty() && hasFiles) {
    inspectFiles(files, model, stop, status);
  }
  const std::optional<LastRun> note = allChanged ? std::nullopt : readLastRun(files, store);
  status.state = stateOf(status, report, note);
  status.reason = reasonOf(status, report, note);
  return status;
}

}  // namespace fermata::trainer
