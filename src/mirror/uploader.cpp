#include "mirror/uploader.hpp"

#include <algorithm>
#include <utility>

#include "checkpoint/layout.hpp"
#include "mirror/last_transfer.hpp"
#include "mirror/local_files.hpp"
#include "mirror/shard_uploads.hpp"

namespace fermata::detail {

Uploader::Uploader(const MirrorSite& site, Catalog& catalog, Attachments& attachments,
                   std::string run, std::string start, int keepLast)
    : site_(site),
      catalog_(catalog),
      attachments_(attachments),
      run_(std::move(run)),
      start_(std::move(start)),
      pruner_(catalog, run_, start_, keepLast) {}

std::string Uploader::folderFor(std::uint64_t id) const {
  return start_ + "/" + StoreEntry{id}.name();
}

/// Files go up from links in a folder that is laid out as the mirror is. So one call takes them
/// all, and the store may drop their generation meanwhile.
template <class Work>
auto Uploader::staging(const Work& work) {
  const auto clear = [&] {
    try {
      removeFromDraft(site_.files, uploadRoot(site_));
    } catch (const std::system_error&) {
      // Another rank may still have a file open. The next upload clears the folder.
    }
  };
  clear();
  try {
    const auto result = work(uploadRoot(site_));
    clear();
    return result;
  } catch (...) {
    clear();
    throw;
  }
}

bool Uploader::upload(const Offer& offer, const StopToken& stop) {
  const Generation& generation = offer.generation;
  MirroredGeneration mirrored{folderFor(generation.id), generation};
  mirrored.generation.origin = {run_, positionOf(generation), generation.origin.floor};
  const auto isTheSame = [&](const MirroredGeneration& other) {
    return other.position() == mirrored.position() && haveSameFiles(other.generation, generation) &&
           catalog_.isWhole(other);
  };
  // One that is kept for good may go up after a later one.
  const auto record = [&] {
    latestId_ = std::max(latestId_, generation.id);
    if (generation.id == latestId_) recordTransfer(site_, mirrored);
  };
  if (std::ranges::any_of(catalog_.generations(), isTheSame)) {
    record();
    return false;
  }
  if (generation.keptForGood && !site_.files.exists(generation.directory)) return false;

  return staging([&](const Path& root) {
    std::map<int, Shard> shards{{0, {}}};
    for (const auto& [name, file] : generation.files) {
      const std::string object = mirrored.objectOf(name);
      linkOrCopy(site_.files, generation.directory / name, root / object, stop);
      Shard& shard = shards[file.rank < site_.options.ranks.count ? file.rank : 0];
      shard.objects.insert(object);
      shard.bytes += file.size;
    }
    mirrored.attached = attachments_.stage(offer.attachments, root, shards[0].objects, stop);
    uploadShards(site_, root, shards, stop);

    makeFolders(site_.files, root / mirrored.folder);
    site_.files.create(root / mirrored.manifestObject())->append(bytesOf(mirrored.manifest()));
    site_.remote.upload(root, {mirrored.manifestObject()}, stop);
    catalog_.noteUpload(mirrored);
    attachments_.noteUpload(mirrored);
    record();
    return true;
  });
}

bool Uploader::uploadCaches(const StopToken& stop) {
  return staging([&](const Path& root) { return attachments_.uploadCaches(root, stop); });
}

void Uploader::refresh(const StopToken& stop) {
  catalog_.refresh(stop);
  const std::vector<MirroredGeneration> all = catalog_.generations();
  const std::string latest = all.empty() ? "" : startOf(all.front().position());
  if (latest <= start_ || std::exchange(lastRival_, latest) == latest) return;
  site_.log(LogLevel::Warning,
            "Another process has started later, and saves to " + site_.subject() +
                " too. The next start goes on from its checkpoints, and not from this one's");
}

void Uploader::prune(const std::vector<std::uint64_t>& pending, const StopToken& stop) {
  ObjectNames inUse = attachments_.inUse();
  for (const std::uint64_t id : pending) inUse.insert(folderFor(id));
  const ObjectNames unneeded = pruner_.objectsToRemove(inUse);
  catalog_.noteRemoval(unneeded);  // Even if it fails, they can't be relied on.
  if (!unneeded.empty()) site_.remote.remove(unneeded, stop);
}

}  // namespace fermata::detail
