#include "mirror/catalog.hpp"

#include <algorithm>
#include <tuple>

#include "base/digest.hpp"
#include "base/number.hpp"
#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"
#include "checkpoint/versioned_yaml.hpp"
#include "mirror/local_files.hpp"

namespace fermata::detail {
namespace {

constexpr std::size_t kStartDigits = 8;

/// Whether a relative path stays within its folder.
bool staysWithin(const std::string& name) {
  const Path path = name;
  return !name.empty() && path.is_relative() && name.find('\0') == std::string::npos &&
         std::all_of(path.begin(), path.end(),
                     [](const Path& part) { return !part.empty() && part != "." && part != ".."; });
}

/// Every object store takes such a name, and rclone changes nothing in it.
bool isPlainName(const std::string& name) {
  constexpr std::size_t kLongestPlainName = 400;
  return name.size() <= kLongestPlainName && staysWithin(name) && !name.ends_with('.') &&
         name.find_first_not_of(
             "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/") ==
             std::string::npos;
}

std::string encodedName(const std::string& name) {
  return isPlainName(name) ? name : "~" + digestOf(name);
}

/// Whether an object lies in the folder of a start. Nothing else is ever read or removed.
bool isOurs(const std::string& object) {
  const std::string start = startOf(object);
  return start.size() == 2 * kStartDigits + 1 && start[kStartDigits] == '-' &&
         numberOfStart(start) > 0 && start != object && staysWithin(object);
}

bool isManifestObject(const std::string& object) {
  return object == folderOf(object) + "/" + kManifestName && !isAttachedObject(object);
}

MirroredGeneration parseMirrored(const std::string& folder, const std::string& text,
                                 const std::string& destination) try {
  MirroredGeneration mirrored{folder,
                              parseManifest(text, Path(destination) / kStartsFolder / folder)};
  if (mirrored.position().empty()) throw Damaged("its manifest names no run");
  for (const YAML::Node& file : YAML::Load(text)["attached"]) {
    const auto name = file["name"].as<std::string>();
    const auto object = file["object"].as<std::string>();
    if (!staysWithin(name) || !isOurs(object)) throw Damaged("its manifest lists a bad file name");
    const FileRecord record{countIn(file["size"]), file["xxh3"].as<std::string>()};
    mirrored.attached[name] = {record, object};
  }
  return mirrored;
} catch (const YAML::Exception& error) {
  throw Damaged("its manifest is malformed: " + error.msg);
}

}  // namespace

std::string MirroredGeneration::objectOf(const std::string& file) const {
  return folder + "/" + encodedName(file);
}

std::string MirroredGeneration::manifestObject() const { return folder + "/" + kManifestName; }

std::string MirroredGeneration::manifest() const {
  std::string more = attached.empty() ? "" : "attached:\n";
  for (const auto& [name, file] : attached) {
    more += "  - {name: " + quotedName(name) + ", size: " + std::to_string(file.record.size) +
            ", xxh3: " + quotedName(file.record.checksum) + ", object: " + quotedName(file.object) +
            "}\n";
  }
  return formatManifest(generation, more);
}

std::string startName(std::uint64_t number) {
  return StoreEntry{number}.name() + "-" + randomDigits();
}

std::uint64_t numberOfStart(const std::string& name) {
  return parseNumber<std::uint64_t>(name.substr(0, kStartDigits)).value_or(0);
}

std::string startOf(const std::string& object) { return object.substr(0, object.find('/')); }

std::string folderOf(const std::string& object) {
  return object.substr(0, object.find('/', object.find('/') + 1));
}

std::string attachedObject(const std::string& start, const std::string& name,
                           const FileRecord& record) {
  const std::string& checksum = record.checksum;
  return start + "/attached/" + checksum.substr(checksum.find(':') + 1) + "/" + encodedName(name);
}

bool isAttachedObject(const std::string& object) { return folderOf(object).ends_with("/attached"); }

std::string positionOf(const Generation& generation) {
  const std::string& position = generation.origin.position;
  return position.empty() ? "00000000-00000000/" + StoreEntry{generation.id}.name() : position;
}

bool haveSameFiles(const Generation& one, const Generation& other) {
  return std::ranges::equal(one.files, other.files, [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.checksum == b.second.checksum;
  });
}

void Catalog::refresh(const StopToken& stop) {
  ObjectSizes objects = site_.remote.list(stop);
  std::erase_if(objects, [](const auto& object) { return !isOurs(object.first); });
  ObjectNames unread;
  for (const auto& [object, size] : objects) {
    const std::string folder = folderOf(object);
    if (isManifestObject(object) && !byFolder_.contains(folder) && !damaged_.contains(folder))
      unread.insert(object);
  }
  const Path root = site_.staging("manifests");
  if (!unread.empty()) {
    removeFromDraft(site_.files, root);
    site_.remote.download(unread, root, stop);
  }
  for (const std::string& object : unread) {
    const std::string folder = folderOf(object);
    // Another machine has removed it, and has uploaded a later one that this listing may lack.
    if (!site_.files.exists(root / object))
      throw std::runtime_error("'" + object + "' was listed, but can't be read");
    try {
      byFolder_[folder] =
          parseMirrored(folder, readFile(site_.files, root / object), site_.remote.name());
    } catch (const Damaged& damage) {
      noteDamage(folder);
      site_.log(LogLevel::Warning, "Checkpoint " + folder + " in " + site_.subject() +
                                       " is damaged: " + damage.what());
    }
  }
  if (!unread.empty()) removeFromDraft(site_.files, root);
  objects_ = std::move(objects);
  noteRemoval({});
}

void Catalog::noteUpload(const MirroredGeneration& uploaded) {
  byFolder_[uploaded.folder] = uploaded;
  objects_[uploaded.manifestObject()] = uploaded.manifest().size();
  for (const auto& [name, file] : uploaded.generation.files)
    objects_[uploaded.objectOf(name)] = file.size;
  for (const auto& [name, file] : uploaded.attached) objects_[file.object] = file.record.size;
}

void Catalog::noteRemoval(const ObjectNames& objects) {
  for (const std::string& object : objects) objects_.erase(object);
  std::erase_if(byFolder_, [&](const auto& entry) {
    return !objects_.contains(entry.second.manifestObject());
  });
}

bool Catalog::has(const std::string& object, std::uint64_t size) const {
  const auto found = objects_.find(object);
  return found != objects_.end() && found->second == size;
}

std::vector<MirroredGeneration> Catalog::generations() const {
  std::vector<MirroredGeneration> all;
  all.reserve(byFolder_.size());
  for (const auto& [folder, mirrored] : byFolder_) all.push_back(mirrored);
  std::ranges::sort(all, [](const MirroredGeneration& a, const MirroredGeneration& b) {
    return std::tie(a.position(), a.folder) > std::tie(b.position(), b.folder);
  });
  return all;
}

bool Catalog::isWhole(const MirroredGeneration& mirrored) const {
  return !damaged_.contains(mirrored.folder) && objects_.contains(mirrored.manifestObject()) &&
         std::ranges::all_of(mirrored.generation.files, [&](const auto& file) {
           return has(mirrored.objectOf(file.first), file.second.size);
         });
}

bool Catalog::hasAnyManifest() const {
  return std::ranges::any_of(objects_,
                             [](const auto& object) { return isManifestObject(object.first); });
}

}  // namespace fermata::detail
