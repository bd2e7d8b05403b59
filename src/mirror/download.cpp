#include "mirror/download.hpp"

#include "base/save_error.hpp"
#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"
#include "mirror/local_files.hpp"

namespace fermata::detail {

ObjectNames downloadAndVerify(const MirrorSite& site,
                              const std::map<std::string, FileRecord>& objects,
                              const StopToken& stop) {
  const auto matches = [&](const std::string& object) {
    return matchesRecord(site.files, downloadedPath(site, object), objects.at(object), stop);
  };
  ObjectNames wanted;
  for (const auto& [object, record] : objects) {
    if (matches(object)) continue;
    wanted.insert(object);
    site.files.remove(downloadedPath(site, object));
  }
  site.remote.download(wanted, site.staging("down"), stop);
  for (const std::string& object : wanted) {
    if (!site.files.exists(downloadedPath(site, object)))
      throw std::runtime_error("'" + object + "' was listed, but can't be read");
  }
  std::erase_if(wanted, matches);
  return wanted;
}

void downloadGeneration(const MirrorSite& site, const MirroredGeneration& mirrored,
                        const StopToken& stop) {
  std::map<std::string, FileRecord> objects;
  for (const auto& [name, record] : mirrored.generation.files)
    objects[mirrored.objectOf(name)] = record;
  const ObjectNames damaged = downloadAndVerify(site, objects, stop);
  if (!damaged.empty()) throw Damaged(*damaged.begin() + " doesn't match its checksum");
}

void installGeneration(const MirrorSite& site, const MirroredGeneration& mirrored, std::uint64_t id,
                       const StopToken& stop) {
  FileSystem& files = site.files;
  Generation generation = mirrored.generation;
  generation.id = id;
  generation.parent = generation.replaces = generation.restores = 0;
  const Path draft = site.staging("generation");
  saving([&] {
    removeFromDraft(files, draft);
    makeFolders(files, draft);
    for (const std::string& folder : generation.folders) files.makeDirectory(draft / folder);
    for (const auto& [name, record] : generation.files) {
      stop.throwIfStopped();
      files.syncFile(downloadedPath(site, mirrored.objectOf(name)));
    }
    for (const auto& [name, record] : generation.files)
      files.rename(downloadedPath(site, mirrored.objectOf(name)), draft / name);
    writeIntoPlace(files, formatManifest(generation), draft / kManifestName);
    for (const std::string& folder : generation.folders) files.syncDirectory(draft / folder);
    files.syncDirectory(draft);
    files.rename(draft, site.store / StoreEntry{id}.name());
    files.syncDirectory(site.store);
  });
}

}  // namespace fermata::detail
