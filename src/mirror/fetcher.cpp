#include "mirror/fetcher.hpp"

#include <algorithm>
#include <utility>

#include "base/paths.hpp"
#include "base/save_error.hpp"
#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"
#include "mirror/download.hpp"
#include "mirror/last_transfer.hpp"
#include "mirror/local_files.hpp"
#include "mirror/uploader.hpp"

namespace fermata::detail {
namespace {

/// Ids count on from machine to machine, so a generation that descends from `local` has a higher
/// one. A position has the id under which its generation was committed.
bool isBehind(const MirroredGeneration& mirrored, const Generation& local) {
  const auto idIn = [](const std::string& position) { return Path(position).filename(); };
  return idIn(mirrored.position()) <= idIn(positionOf(local));
}

}  // namespace

/// Another machine may have changed the mirror, so each later attempt lists it again.
template <class Call>
auto Fetcher::retrying(const Call& call) {
  using Clock = std::chrono::steady_clock;
  using namespace std::chrono_literals;
  std::optional<Clock::time_point> failingSince;
  for (auto pause = 50ms;; pause = std::min(2 * pause, 2000ms)) {
    try {
      if (failingSince) catalog_.refresh(stop_);
      return call();
    } catch (const InputError&) {
      throw;
    } catch (const SaveError&) {
      throw;
    } catch (const std::runtime_error& error) {
      stop_.throwIfStopped();  // A signal to the whole job ends rclone too.
      const bool isFirst = !failingSince;
      if (isFirst) failingSince = Clock::now();
      if (Clock::now() - *failingSince >= site_.options.timeout) {
        throw std::runtime_error(site_.subject() +
                                 " can't be used, and may have a later checkpoint, so the run "
                                 "doesn't start: " +
                                 error.what());
      }
      if (isFirst)
        site_.log(LogLevel::Warning, "Trying " + site_.subject() + " again: " + error.what());
    }
    if (!stop_.sleepFor(pause)) throw Stopped();
  }
}

Fetcher::Fetcher(const MirrorSite& site, Catalog& catalog, CheckpointStore& store, StopToken stop)
    : site_(site), catalog_(catalog), stop_(std::move(stop)), local_(store.generations()) {
  retrying([&] { catalog_.refresh(stop_); });
  identifyRun();
  // A claim makes a machine that is still running keep more, so a mistake shouldn't leave one.
  const std::uint64_t wanted = site.options.rollbackTo;
  if (wanted != 0 && !hasLocally(wanted) && !mirroredIds().contains(wanted)) throw lackOf(wanted);
  std::uint64_t last =
      catalog_.objects().empty() ? 0 : numberOfStart(catalog_.objects().rbegin()->first);
  for (const Generation& generation : local_)
    last = std::max(last, numberOfStart(generation.origin.position));
  start_ = startName(last + 1);
  retrying([&] { claim(); });
  identifyRun();  // A generation may have arrived just before the claim.

  for (const Generation& generation : local_) floor_ = std::max(floor_, generation.origin.floor);
  for (const MirroredGeneration& mirrored : ownGenerations())
    floor_ = std::max(floor_, mirrored.generation.origin.floor);
}

void Fetcher::identifyRun() {
  const std::vector<MirroredGeneration> mirrored = catalog_.generations();
  std::string own = local_.empty() ? "" : local_.front().origin.run;
  // A run that began without a mirror has no id in its generations until its next save.
  if (own.empty() && !local_.empty()) own = runOfTransfer(site_, local_.front());
  if (mirrored.empty()) {
    run_ = own.empty() ? randomDigits() + randomDigits() : own;
    return;
  }
  run_ = mirrored.front().generation.origin.run;
  // A kill may have come between its first upload and the record of that.
  const auto isLocal = [&](const MirroredGeneration& one) {
    return one.generation.origin.run == run_ && haveSameFiles(one.generation, local_.front());
  };
  if (local_.empty() || own == run_ || (own.empty() && std::ranges::any_of(mirrored, isLocal)))
    return;
  throw InputError(site_.subject() + " belongs to another run than that in " +
                   inQuotes(site_.store) +
                   ". Give this run a mirror of its own, or start from an empty folder to resume "
                   "the mirror's");
}

void Fetcher::claim() {
  const Path root = uploadRoot(site_);
  const std::string object = claimOf(start_);
  removeFromDraft(site_.files, root);
  makeFolders(site_.files, root / start_);
  site_.files.create(root / object)->append(bytesOf("This start has taken its number.\n"));
  site_.remote.upload(root, {object}, stop_);
  removeFromDraft(site_.files, root);
  catalog_.refresh(stop_);
  const ObjectSizes& objects = catalog_.objects();
  // A later start may have removed the claim already.
  if (objects.empty() || objects.rbegin()->first < start_)
    throw std::runtime_error("a file that was uploaded is not there");
}

/// Those of a later start are left out, since this start's own generations must follow its choice.
std::vector<MirroredGeneration> Fetcher::ownGenerations() const {
  std::vector<MirroredGeneration> all = catalog_.generations();
  std::erase_if(all, [&](const MirroredGeneration& mirrored) {
    return mirrored.generation.origin.run != run_ || mirrored.position() > start_;
  });
  return all;
}

bool Fetcher::download(const MirroredGeneration& mirrored) try {
  if (!catalog_.isWhole(mirrored)) throw Damaged("a file of it is missing, or has another size");
  site_.log(LogLevel::Info, "Fetching checkpoint " + std::to_string(mirrored.generation.id) +
                                " from " + site_.subject());
  downloadGeneration(site_, mirrored, stop_);
  return true;
} catch (const Damaged& damage) {
  catalog_.noteDamage(mirrored.folder);
  tried_.insert(mirrored.folder);
  site_.log(LogLevel::Warning, "Checkpoint " + mirrored.folder + " in " + site_.subject() +
                                   " is damaged: " + damage.what());
  return false;
}

bool Fetcher::fetchLaterThan(const std::optional<Generation>& local, Attachments& attachments) {
  return retrying([&] {
    for (const MirroredGeneration& mirrored : ownGenerations()) {
      if (mirrored.position() < floor_ || (local && mirrored.position() <= positionOf(*local)))
        break;
      if (tried_.contains(mirrored.folder) || !download(mirrored)) continue;
      const bool dropsWork = local && isBehind(mirrored, *local);
      Generation downloaded = mirrored.generation;
      downloaded.directory = downloadedPath(site_, mirrored.folder);
      if (site_.options.beforeInstall)
        saving([&] { site_.options.beforeInstall(downloaded, dropsWork); });
      if (dropsWork) {
        site_.log(LogLevel::Warning,
                  "A later start has saved to " + site_.subject() +
                      ", so the run goes on from there, although checkpoint " +
                      std::to_string(local->id) +
                      " on this disk may be further. To go on from that one, stop now and use "
                      "fermata rollback");
      }
      using enum Attachments::Outputs;
      attachments.restore(mirrored, dropsWork || !floor_.empty() ? SetAside : Replace, stop_);
      // It keeps its number if it can, so that a run's checkpoints count on from machine to
      // machine.
      const std::uint64_t next = listStore(site_.files, site_.store).nextId;
      installGeneration(site_, mirrored, std::max(next, mirrored.generation.id), stop_);
      recordTransfer(site_, mirrored);
      tried_.insert(mirrored.folder);
      return true;
    }
    return false;
  });
}

void Fetcher::catchUp(Attachments& attachments) {
  const auto local = local_.empty() ? std::nullopt : std::optional(local_.front());
  if (fetchLaterThan(local, attachments)) return;
  if (!local && catalog_.hasAnyManifest()) {
    throw InputError("every checkpoint in " + site_.subject() +
                     " that the run could go on from is damaged. Go back to an earlier one with "
                     "fermata rollback, or give another mirror to start again");
  }
  if (!local) return site_.log(LogLevel::Info, "There is no checkpoint yet in " + site_.subject());
  if (positionOf(*local) < floor_ && local->origin.floor < floor_) {
    throw InputError("the run has gone back since the last checkpoint in " + inQuotes(site_.store) +
                     ", and its later ones in " + site_.subject() +
                     " are damaged. Go back again with fermata rollback");
  }
  restoreWhatIsMissing(positionOf(*local), attachments);
}

/// `position` is that from which the run goes on.
void Fetcher::restoreWhatIsMissing(const std::string& position, Attachments& attachments) {
  retrying([&] {
    for (const MirroredGeneration& mirrored : ownGenerations()) {
      if (!catalog_.isWhole(mirrored)) continue;
      using enum Attachments::Outputs;
      return attachments.restore(mirrored, mirrored.position() == position ? SetAside : Keep,
                                 stop_);
    }
  });
}

bool Fetcher::hasLocally(std::uint64_t id) const {
  return site_.files.exists(site_.store / StoreEntry{id}.name());
}

std::set<std::uint64_t> Fetcher::mirroredIds() const {
  std::set<std::uint64_t> ids;
  for (const MirroredGeneration& mirrored : catalog_.generations()) {
    if (mirrored.generation.origin.run == run_ && catalog_.isWhole(mirrored))
      ids.insert(mirrored.generation.id);
  }
  return ids;
}

InputError Fetcher::lackOf(std::uint64_t id) const {
  std::string others;
  for (const std::uint64_t other : mirroredIds()) others += " " + std::to_string(other);
  return InputError("there is no sound checkpoint " + std::to_string(id) + " in " +
                    inQuotes(site_.store) + " or in " + site_.subject() + ", which has" +
                    (others.empty() ? " none" : others));
}

void Fetcher::prepareRollback(std::uint64_t id, Attachments& attachments) {
  restoreWhatIsMissing("", attachments);
  if (hasLocally(id)) return;
  retrying([&] {
    for (const MirroredGeneration& mirrored : ownGenerations()) {
      if (mirrored.generation.id == id && download(mirrored))
        return installGeneration(site_, mirrored, id, stop_);
    }
    throw lackOf(id);
  });
}

}  // namespace fermata::detail
