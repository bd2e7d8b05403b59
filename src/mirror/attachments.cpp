#include "mirror/attachments.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/paths.hpp"
#include "base/renaming.hpp"
#include "base/save_error.hpp"
#include "checkpoint/lane_reader.hpp"
#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"
#include "checkpoint/versioned_yaml.hpp"
#include "mirror/download.hpp"
#include "mirror/local_files.hpp"

namespace fermata::detail {
namespace {

constexpr int kAttachedListVersion = 1;
constexpr const char* kAttachedListFile = "attached.yml";

std::string attachmentOf(const std::string& name) { return name.substr(0, name.find('/')); }

Path pathOfAttached(const std::string& name, const Selection& attachments) {
  const Path& path = attachments.at(attachmentOf(name)).path;
  const std::size_t slash = name.find('/');
  return slash == std::string::npos ? path : path / name.substr(slash + 1);
}

/// A name may have any bytes, which yaml-cpp can't write as a text.
YAML::Binary asBinary(const std::string& name) {
  return {reinterpret_cast<const unsigned char*>(name.data()), name.size()};
}

}  // namespace

Attachments::Attachments(const MirrorSite& site, const Catalog& catalog, std::string start)
    : site_(site), catalog_(catalog), start_(std::move(start)) {
  const auto root = readSealed(site.files, site.store / kAttachedListFile, kAttachedListVersion);
  if (!root) return;
  inStepWith_ = (*root)["generation"].Scalar();
  for (const YAML::Node& file : (*root)["files"]) {
    const auto name = file["name"].as<YAML::Binary>();
    known_[{name.data(), name.data() + name.size()}] = {
        file["stamp"].Scalar(), {countIn(file["size"]), file["xxh3"].Scalar()}};
  }
}

void Attachments::remember() const try {
  if (site_.options.attachments.empty()) return;
  YAML::Node root;
  root["generation"] = inStepWith_;
  root["files"] = YAML::Node(YAML::NodeType::Sequence);
  for (const auto& [name, known] : known_) {
    if (!listed_.contains(name) && !cachesSent_.contains(name)) continue;
    YAML::Node file;
    file["name"] = asBinary(name);
    file["stamp"] = known.stamp;
    file["size"] = std::to_string(known.record.size);
    file["xxh3"] = known.record.checksum;
    root["files"].push_back(file);
  }
  writeSealed(site_.files, site_.store / kAttachedListFile, kAttachedListVersion, root);
} catch (const std::system_error&) {
  // The next start then reads the files.
}

const Attachments::Known* Attachments::unchanged(const std::string& name, const Path& file) const {
  const auto known = known_.find(name);
  const std::string stamp = site_.files.stamp(file);
  return known != known_.end() && !stamp.empty() && known->second.stamp == stamp ? &known->second
                                                                                 : nullptr;
}

const AttachedFile* Attachments::uploaded(const std::string& name, const FileRecord& record) const {
  const auto listed = listed_.find(name);
  return listed != listed_.end() && listed->second.record.checksum == record.checksum &&
                 catalog_.has(listed->second.object, record.size)
             ? &listed->second
             : nullptr;
}

bool Attachments::isDue(const std::string& name, bool replaces, const StopToken& stop) {
  const auto attachment = site_.options.attachments.find(attachmentOf(name));
  if (attachment == site_.options.attachments.end()) return false;
  const Attachment::Kind kind = attachment->second.kind;
  if (kind == Attachment::Kind::Cache) return !site_.files.exists(attachment->second.path);
  const Path file = pathOfAttached(name, site_.options.attachments);
  if (!site_.files.exists(file)) return true;
  if (kind == Attachment::Kind::Input || !replaces) return false;
  const FileRecord& wanted = listed_.at(name).record;
  const Known* known = unchanged(name, file);
  return known != nullptr ? known->record.checksum != wanted.checksum
                          : !matchesRecord(site_.files, file, wanted, stop);
}

void Attachments::place(const std::string& name, Outputs outputs, const StopToken& stop) {
  FileSystem& files = site_.files;
  const Path file = pathOfAttached(name, site_.options.attachments);
  const AttachedFile& attached = listed_.at(name);
  const bool isOutdated = outputs == Outputs::Replace && unchanged(name, file) != nullptr;
  if (files.isLink(file) || (files.exists(file) && !isOutdated))
    setAside(files, file, ".old", "not the mirror's version", site_.log);
  makeFolders(files, directoryOf(file), /*durably=*/true);
  linkIntoPlace(files, downloadedPath(site_, attached.object), file, stop);
  files.syncDirectory(directoryOf(file));
  known_[name] = {files.stamp(file), attached.record};
}

void Attachments::restore(const MirroredGeneration& from, Outputs outputs, const StopToken& stop) {
  const bool continuesFrom = outputs != Outputs::Keep;
  listed_ = from.attached;
  std::set<std::string> due;
  std::map<std::string, FileRecord> objects;
  for (const auto& [name, file] : listed_) {
    if (!isDue(name, continuesFrom && inStepWith_ != from.position(), stop)) continue;
    due.insert(name);
    if (catalog_.has(file.object, file.record.size)) objects[file.object] = file.record;
  }
  for (const std::string& damaged : downloadAndVerify(site_, objects, stop)) objects.erase(damaged);

  std::set<std::string> broken;
  for (const std::string& name : due) {
    if (objects.contains(listed_.at(name).object)) continue;
    site_.log(LogLevel::Warning, inQuotes(pathOfAttached(name, site_.options.attachments)) +
                                     " can't be restored, since it is damaged in " +
                                     site_.subject());
    listed_.erase(name);
    if (site_.options.attachments.at(attachmentOf(name)).kind == Attachment::Kind::Cache)
      broken.insert(attachmentOf(name));
  }
  std::erase_if(due, [&](const std::string& name) {
    return !listed_.contains(name) || broken.contains(attachmentOf(name));
  });
  saving([&] {
    for (const std::string& name : due) {
      stop.throwIfStopped();
      site_.files.syncFile(downloadedPath(site_, listed_.at(name).object));
    }
    for (const std::string& name : due) place(name, outputs, stop);
  });
  const bool movesOn = continuesFrom && std::exchange(inStepWith_, from.position()) != inStepWith_;
  if (movesOn || !due.empty()) remember();
}

Attachments::Files Attachments::filesOf(const std::string& name, const Attachment& attachment,
                                        const StopToken& stop) const {
  FileSystem& files = site_.files;
  Files found;
  const auto add = [&](const std::string& key, const Path& given) {
    if (!files.exists(given)) return;
    const Path path = files.isLink(given) ? resolved(given) : given;
    if (!namesInFolder(files, path)) return void(found[key] = path);
    // A folder may hold the store too, or the mirror itself.
    const std::array own{resolved(site_.store) / "", resolved(site_.remote.name()) / ""};
    const Path real = resolved(path);
    forEachFile(files, path, stop, [&](const std::string& inner) {
      const auto holdsIt = [&](const Path& folder) {
        return (real / inner).native().starts_with(folder.native());
      };
      if (std::ranges::none_of(own, holdsIt) && !inner.ends_with(kTemporaryEnding))
        found[key + "/" + inner] = path / inner;
    });
  };
  if (!attachment.only) add(name, attachment.path);
  for (const Path& inner : attachment.only.value_or(std::vector<Path>()))
    add((name / inner).lexically_normal(), attachment.path / inner);
  return found;
}

/// The host may write the file at any time. So it is copied, and if it changes meanwhile, its last
/// version stands until the next checkpoint.
std::optional<AttachedFile> Attachments::stageFile(const std::string& name, const Path& file,
                                                   const Path& root, ObjectNames& objects,
                                                   const StopToken& stop) {
  FileSystem& files = site_.files;
  if (const Known* known = unchanged(name, file)) {
    if (const AttachedFile* there = uploaded(name, known->record)) return *there;
  }
  const std::string stamp = files.stamp(file);
  const Path copy = root / "copy";
  makeFolders(files, root);
  files.remove(copy);
  FileRecord record;
  try {
    const auto sink = files.create(copy);
    record = readInLanes(files, file, {.checksum = ChecksumKind::Chunks, .copy = sink.get()}, stop);
  } catch (const std::system_error&) {
    if (files.stamp(file) == stamp) throw;
  }
  if (files.stamp(file) != stamp)
    return listed_.contains(name) ? std::optional(listed_.at(name)) : std::nullopt;
  known_[name] = {stamp, record};
  if (const AttachedFile* there = uploaded(name, record)) return *there;
  const std::string object = attachedObject(start_, name, record);
  makeFolders(files, directoryOf(root / object));
  files.rename(copy, root / object);
  objects.insert(object);
  return AttachedFile{record, object};
}

AttachedFiles Attachments::stage(const Selection& selection, const Path& root, ObjectNames& objects,
                                 const StopToken& stop) {
  AttachedFiles attached;
  std::set<std::string> present;
  const bool hasAllCaches = cachesToSend_ && cachesToSend_->empty();
  if (hasAllCaches) attached = cachesSent_;
  for (const auto& [name, attachment] : selection) {
    if (attachment.kind == Attachment::Kind::Cache) continue;
    for (const auto& [key, file] : filesOf(name, attachment, stop)) {
      if (const auto staged = stageFile(key, file, root, objects, stop)) attached[key] = *staged;
    }
  }
  for (const auto& [name, file] : attached) present.insert(attachmentOf(name));
  // What this process doesn't have, or doesn't know of, stays in the mirror.
  for (const auto& [name, file] : listed_) {
    if (!present.contains(attachmentOf(name)) && catalog_.has(file.object, file.record.size))
      attached[name] = file;
  }
  return attached;
}

void Attachments::noteUpload(const MirroredGeneration& uploaded) {
  listed_ = uploaded.attached;
  inStepWith_ = std::max(inStepWith_, uploaded.position());
  remember();
}

bool Attachments::uploadCaches(const Path& root, const StopToken& stop) {
  if (!cachesToSend_) {
    Files all;
    for (const auto& [name, attachment] : site_.options.attachments) {
      if (attachment.kind == Attachment::Kind::Cache) all.merge(filesOf(name, attachment, stop));
    }
    cachesToSend_.emplace(all.begin(), all.end());
  }
  // A checkpoint waits for no more than this.
  constexpr std::uint64_t kBatchBytes = 128 << 20;
  AttachedFiles batch;
  ObjectNames objects;
  std::uint64_t bytes = 0;
  for (const auto& [name, file] : *cachesToSend_) {
    if (bytes >= kBatchBytes) break;
    if (unchanged(name, file) == nullptr) {
      Known read{site_.files.stamp(file),
                 readInLanes(site_.files, file, {.checksum = ChecksumKind::Chunks}, stop)};
      bytes += read.record.size / 8;  // Reading is much quicker than sending.
      known_[name] = std::move(read);
    }
    const FileRecord& record = known_.at(name).record;
    const AttachedFile* there = uploaded(name, record);
    batch[name] = {record, there != nullptr ? there->object : attachedObject(start_, name, record)};
    if (there != nullptr) continue;
    linkOrCopy(site_.files, file, root / batch[name].object, stop);
    objects.insert(batch[name].object);
    bytes += record.size;
  }
  if (!objects.empty()) site_.remote.upload(root, objects, stop);
  cachesToSend_->erase(cachesToSend_->begin(), cachesToSend_->begin() + std::ssize(batch));
  cachesSent_.merge(batch);
  return !cachesToSend_->empty();
}

ObjectNames Attachments::inUse() const {
  ObjectNames objects;
  for (const AttachedFiles* some : {&listed_, &cachesSent_}) {
    for (const auto& [name, file] : *some) objects.insert(file.object);
  }
  return objects;
}

}  // namespace fermata::detail
