#include "fermata/mirror.hpp"

#include <unistd.h>

#include <atomic>
#include <climits>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "base/paths.hpp"
#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"
#include "checkpoint/verification.hpp"
#include "mirror/fetcher.hpp"
#include "mirror/last_transfer.hpp"
#include "mirror/shard_uploads.hpp"
#include "mirror/upload_queue.hpp"

namespace fermata {
namespace {

std::unique_ptr<detail::Remote> remoteFor(const MirrorOptions& options, CheckpointStore& store) {
  const std::string& destination = options.destination;
  if (destination.empty()) throw InputError("a mirror needs a destination");
  if (isRemote(destination)) return detail::rcloneRemote(destination);
  if (options.fileSystem == &store.fileSystem() &&
      (resolved(destination) / "")
          .native()
          .starts_with((resolved(store.directory()) / "").native()))
    throw InputError("the mirror '" + destination +
                     "' must lie outside the checkpoints' own folder");
  return detail::folderRemote(destination, *options.fileSystem, store.fileSystem());
}

void requireRelative(const std::vector<Path>& only) {
  for (const Path& inner : only) {
    const Path normal = inner.lexically_normal();
    if (!inner.is_relative() || !normal.has_filename() || normal == "." || *normal.begin() == "..")
      throw std::invalid_argument(inQuotes(inner) + " is no path within an attachment");
  }
}

MirrorOptions checked(MirrorOptions options, const CheckpointStore& store) {
  for (auto& [name, attachment] : options.attachments) {
    if (!detail::isMemberName(name) || attachment.path.empty())
      throw std::invalid_argument("the attachment '" + name + "' needs a plain name and a path");
    requireRelative(attachment.only.value_or(std::vector<Path>()));
    if (store.directory().is_absolute())
      attachment.path = absolutePath(attachment.path).lexically_normal();
  }
  return options;
}

}  // namespace

class Mirror::Parts {
 public:
  Parts(CheckpointStore& store, MirrorOptions given, const StoreOptions& ofStore,
        const StopToken& stop)
      : options(checked(std::move(given), store)),
        selection(options.attachments),
        remote(remoteFor(options, store)),
        site{store.fileSystem(), store.directory(), *remote, options, ofStore.log} {
    if (options.ranks.rank != 0) {
      server.emplace(site, detail::uploadRoot(site), stop);
      return;
    }
    if (store.isReadOnly())
      throw std::invalid_argument("only a store that can save can have a mirror");
    try {
      catchUp(store, ofStore.keepLast, stop);
    } catch (const InputError&) {
      clearStaging();
      throw;
    } catch (const Stopped&) {
      clearStaging(/*keepsDownload=*/true);
      if (const std::optional<Generation> behind = unmirroredIn(store)) {
        throw NotMirrored(
            site.notReachedBy(behind->id, "a stop came before the start had reached it"));
      }
      throw;
    } catch (const std::exception&) {
      clearStaging(/*keepsDownload=*/true);
      throw;
    }
    clearStaging();
    queue.emplace(site, *uploader, stop);
  }

  void catchUp(CheckpointStore& store, int keepLast, const StopToken& stop) {
    const bool goesBack = options.rollbackTo != 0;
    fetcher.emplace(site, catalog, store, stop);
    attachments.emplace(site, catalog, fetcher->start());
    uploader.emplace(site, catalog, *attachments, fetcher->run(), fetcher->start(),
                     goesBack ? INT_MAX : keepLast);
    if (goesBack) return fetcher->prepareRollback(options.rollbackTo, *attachments);
    fetcher->catchUp(*attachments);
    // A job whose every start is short has no other time to do this.
    try {
      uploader->prune({}, stop);
    } catch (const std::runtime_error& error) {
      stop.throwIfStopped();
      site.log(LogLevel::Warning,
               "Old checkpoints remain in " + site.subject() + ": " + error.what());
    }
  }

  /// Returns the store's newest generation, unless the mirror is known to have had it.
  std::optional<Generation> unmirroredIn(CheckpointStore& store) const {
    const std::vector<Generation> all = store.generations();
    if (all.empty() || !detail::runOfTransfer(site, all.front()).empty()) return std::nullopt;
    return all.front();
  }

  /// What a stop has left of a download is of no more use once the store has caught up.
  void clearStaging(bool keepsDownload = false) const try {
    if (keepsDownload && site.files.exists(site.staging("down"))) return;
    detail::removeFromDraft(site.files, site.staging().parent_path());
  } catch (const std::system_error&) {
    // The next start clears it.
  }

  const MirrorOptions options;
  std::mutex selectionMutex;  ///< A background save commits while the host selects.
  detail::Selection selection;
  std::atomic<bool> hasOffered = false;
  const std::unique_ptr<detail::Remote> remote;
  const detail::MirrorSite site;
  detail::Catalog catalog{site};
  const pid_t process = ::getpid();

  // A rank other than 0 has only the server.
  std::optional<detail::ShardServer> server;
  std::optional<detail::Fetcher> fetcher;
  std::optional<detail::Attachments> attachments;
  std::optional<detail::Uploader> uploader;
  std::optional<detail::UploadQueue> queue;
  /// From then on, only the queue's thread uses the catalog, the attachments and the uploader.
  std::atomic<bool> isUploading = false;
};

Mirror::Mirror(CheckpointStore& store, MirrorOptions options) : store_(store) {
  if (store.mirror_ != nullptr) throw std::logic_error("a store can have only one mirror");
  store.requireNoDraft();
  parts_ = std::make_unique<Parts>(store, std::move(options), store.options_, store.stop_);
  if (!parts_->fetcher) return;
  store.origin_ = {parts_->fetcher->run(), parts_->fetcher->start() + "/",
                   parts_->fetcher->floor()};
  store.mirror_ = this;
  if (parts_->options.rollbackTo == 0) return;
  // The copy mustn't hide a checkpoint to which another rollback may go.
  if (const auto ids = parts_->fetcher->mirroredIds(); !ids.empty())
    store.leastId_ = *ids.rbegin() + 1;
}

Mirror::~Mirror() {
  store_.mirror_ = nullptr;
  // A fork's child has none of the mirror's threads, and would wait for them for ever.
  if (::getpid() != parts_->process) {
    static_cast<void>(parts_.release());  // NOLINT(bugprone-unused-return-value)
    return;
  }
  if (!parts_->queue) return;
  try {
    if (!parts_->queue->hasGivenUp()) finish();
  } catch (const std::exception& error) {
    parts_->site.log(LogLevel::Warning, std::string("The mirror is behind: ") + error.what());
  }
  parts_->queue.reset();
  parts_->clearStaging();
}

void Mirror::finish() {
  if (!parts_->queue) return;
  // The stop has come before the store could find its generation.
  if (!parts_->hasOffered && store_.stop_.stopRequested() && parts_->options.rollbackTo == 0) {
    if (const std::optional<Generation> behind = parts_->unmirroredIn(store_)) offer(*behind);
  }
  parts_->queue->finish();
}

void Mirror::startCaches() {
  if (!parts_->queue) return;
  parts_->isUploading = true;
  parts_->queue->startCaches();
}

void Mirror::select(const std::string& attachment, std::vector<Path> only) {
  requireRelative(only);
  const std::lock_guard lock(parts_->selectionMutex);
  parts_->selection.at(attachment).only = std::move(only);
}

void Mirror::offer(const Generation& generation) {
  const std::lock_guard lock(parts_->selectionMutex);
  if (!parts_->hasOffered.exchange(true)) {
    // An earlier start may not have had the time for these.
    const std::vector<Generation>& found = parts_->fetcher->localGenerations();
    for (auto kept = found.rbegin(); kept != found.rend(); ++kept) {
      if (kept->keptForGood && kept->id < generation.id && kept->id != generation.replaces)
        parts_->queue->offer({*kept, parts_->selection});
    }
  }
  parts_->isUploading = true;
  // A host writes such a generation again, and commits that.
  if (generation.lost.empty()) parts_->queue->offer({generation, parts_->selection});
}

bool Mirror::fetchLaterThan(std::uint64_t id) {
  if (parts_->isUploading) return false;
  const detail::MirrorSite& site = parts_->site;
  const auto local =
      id == 0 ? std::nullopt : detail::readManifestIfSound(site.files, site.store, {id});
  return (id == 0 || local) && parts_->fetcher->fetchLaterThan(local, *parts_->attachments);
}

}  // namespace fermata
