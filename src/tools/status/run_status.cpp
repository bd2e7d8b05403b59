#include "tools/status/run_status.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <system_error>

#include "fermata/scheduler.hpp"
#include "schedule/background_save.hpp"

namespace fermata::tools {
namespace {

bool isFinished(const RunStatus& status, const std::optional<LastRun>& last) {
  if (status.saved)
    return status.saved->progress.finished &&
           !(last && last->goesBeyond == status.saved->progress.updates);
  return !status.isOfModel && last && last->isFinished() && !status.checkpoints.empty() &&
         status.checkpoints.front().usable && status.checkpoints.front().id >= last->generation;
}

/// Returns the progress in the newest usable generation, if a `Scheduler` saved it.
std::optional<Progress> newestProgress(CheckpointStore& store, const StoreReport& report,
                                       int attempts = 100) try {
  for (const Generation& generation : store.generations()) {
    const auto entry =
        std::ranges::find(report.generations, generation.id, &StoreReport::Entry::id);
    // A running host may have committed this one since the report was made.
    if (entry == report.generations.end() ? !report.inUse : !entry->usable) continue;
    if (!generation.files.contains(detail::kSchedulerFile)) break;
    return savedProgress(generation);
  }
  return std::nullopt;
} catch (const InputError&) {
  return std::nullopt;  // The host has a file of its own with the scheduler's name.
} catch (const std::system_error& error) {
  // A host that saves often may drop a generation while it is being read. Then there is a newer
  // one.
  if (error.code() != std::errc::no_such_file_or_directory || attempts == 1) throw;
  return newestProgress(store, report, attempts - 1);
}

}  // namespace

void RunStatus::decide(const StoreReport& report, const std::optional<LastRun>& last) {
  const bool finished = isFinished(*this, last);
  const bool hasEnding = last && !last->ending.empty();
  const std::string process =
      last ? fmt::format("process {} on {}", last->process, last->host) : "the last process";
  state = finished ? "finished" : "stopped";
  if (report.inUse) {
    state = "running";
    reason = "its lock is held" + (report.holder.empty() ? "" : " by " + report.holder);
  } else if (hasEnding && last->isFinished() == finished) {
    // If the two disagree, the last-run record describes a checkpoint that is no longer the one in
    // use.
    reason = last->ending;
  } else if (finished) {
    reason = "its progress file says so";
  } else if (hasEnding) {
    reason = "the checkpoint that finished it is damaged or gone";
  } else if (!report.lockIsKnown) {
    state = "unknown";
    reason = process + " has not said that it ended, and no lock can tell";
  } else if (last) {
    reason = process + " ended without a word, as after SIGKILL or a crash";
  }
}

bool RunStatus::verifies() const {
  return std::ranges::all_of(checkpoints, [](const auto& entry) { return entry.damage.empty(); });
}

std::optional<std::uint64_t> updateOf(const StoreReport::Entry& entry) try {
  if (!entry.usable) return std::nullopt;
  return parseProgress(readFile(FileSystem::posix(), entry.directory / detail::kSchedulerFile))
      .updates;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

RunStatus statusOfStore(FileSystem& files, const Path& folder, const StopToken& stop) {
  const StoreReport report =
      files.exists(folder) ? inspectStore(files, folder, stop) : StoreReport{};
  if (report.generations.empty() && !files.exists(folder / CheckpointStore::kLockName))
    throw InputError(
        fmt::format("there is no run in '{}': it is not a checkpoint store", folder.string()));

  RunStatus status{.checkpoints = report.generations};
  CheckpointStore store(folder, stop, {.fileSystem = &files, .readOnly = true});
  if (const auto progress = newestProgress(store, report)) status.saved = {*progress};
  const std::optional<LastRun> last = readLastRun(files, folder);
  status.decide(report, last);
  const bool newestIsUsable = report.generations.empty() || report.generations.front().usable;
  if (status.state == "stopped" && !status.saved && !last && newestIsUsable) {
    status.state = "idle";
    status.reason = "no process is using it, and the program doesn't record how it ended";
  }
  return status;
}

}  // namespace fermata::tools
