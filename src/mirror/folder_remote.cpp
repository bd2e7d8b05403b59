// Keeps a mirror's objects as files in a second folder, such as one on a network disk.
#include "base/paths.hpp"
#include "checkpoint/copy.hpp"
#include "checkpoint/layout.hpp"
#include "mirror/local_files.hpp"
#include "mirror/remote.hpp"

namespace fermata::detail {
namespace {

class FolderRemote final : public Remote {
 public:
  FolderRemote(Path destination, FileSystem& folder, FileSystem& local)
      : destination_(std::move(destination)), files_(folder), local_(local) {}

  std::string name() const override { return destination_; }

  ObjectSizes list(const StopToken& stop) override {
    requireFolder();
    ObjectSizes objects;
    if (!files_.exists(starts_)) return objects;
    forEachFile(files_, starts_, stop, [&](const std::string& object) {
      const std::uint64_t size = files_.open(starts_ / object)->size();
      objects[object] = size;
    });
    return objects;
  }

  void upload(const Path& root, const ObjectNames& objects, const StopToken& stop) override {
    requireFolder();
    if (!hasExisted_) makeFolders(files_, destination_, /*durably=*/true);
    hasExisted_ = true;
    std::set<Path> folders;
    for (const std::string& object : objects) {
      const Path to = starts_ / object;
      makeFolders(files_, directoryOf(to));
      for (Path folder = to; folder != destination_;) folders.insert(folder = directoryOf(folder));
      if (files_.exists(to)) continue;
      // Rank 0 may take over from a slow rank, so two processes can be copying one file.
      const Path temporary = directoryOf(to) / (randomDigits() + kTemporaryEnding);
      const auto copy = files_.create(temporary);
      copyTo(*copy, *local_.open(root / object), stop);
      copy->sync();
      files_.rename(temporary, to);
    }
    for (const Path& folder : folders) files_.syncDirectory(folder);
  }

  void download(const ObjectNames& objects, const Path& root, const StopToken& stop) override {
    for (const std::string& object : objects) {
      if (!files_.exists(starts_ / object)) continue;
      makeFolders(local_, directoryOf(root / object));
      local_.remove(root / object);
      copyTo(*local_.create(root / object), *files_.open(starts_ / object), stop);
    }
  }

  void remove(const ObjectNames& objects, const StopToken& stop) override {
    for (const std::string& object : objects) {
      stop.throwIfStopped();
      files_.remove(starts_ / object);
      for (Path folder = directoryOf(starts_ / object); folder != starts_;
           folder = directoryOf(folder)) {
        if (files_.exists(folder)) removeIfEmpty(files_, folder);
      }
    }
  }

 private:
  /// Where a disk isn't mounted, there is an empty folder or none. Making the mirror there would
  /// start the run again, and keep its checkpoints on the very disk that is going to vanish.
  void requireFolder() {
    if (files_.exists(destination_)) return void(hasExisted_ = true);
    const Path parent = directoryOf(destination_);
    if (hasExisted_) throw std::runtime_error("the folder has gone");
    if (!files_.exists(parent) || files_.list(parent).empty()) {
      throw InputError("the mirror " + inQuotes(destination_) + " doesn't exist, and " +
                       inQuotes(parent) +
                       " is missing or empty, as if its disk weren't mounted. Mount it, or for a "
                       "new run, make the mirror's folder first");
    }
  }

  const Path destination_;
  const Path starts_ = destination_ / kStartsFolder;
  FileSystem& files_;
  FileSystem& local_;
  bool hasExisted_ = false;
};

}  // namespace

std::unique_ptr<Remote> folderRemote(const Path& destination, FileSystem& folder,
                                     FileSystem& local) {
  const Path path = &folder == &FileSystem::posix() ? absolutePath(destination) : destination;
  return std::make_unique<FolderRemote>((path / "").parent_path(), folder, local);
}

}  // namespace fermata::detail
