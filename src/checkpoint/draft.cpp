#include <algorithm>
#include <stdexcept>
#include <utility>

#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"
#include "checkpoint/stream.hpp"
#include "fermata/checkpoint.hpp"
#include "fermata/checksum.hpp"

namespace fermata {
namespace {

class RecordingSink final : public ByteSink {
 public:
  explicit RecordingSink(WritableFile& file) : file_(file) {}

  void append(Bytes bytes) override {
    // In pieces that are still in the cache when they are copied to the file.
    constexpr std::size_t kPiece = 1 << 20;
    for (std::size_t done = 0; done < bytes.size(); done += kPiece) {
      const Bytes piece = bytes.subspan(done, std::min(kPiece, bytes.size() - done));
      checksum_.append(piece);
      file_.append(piece);
    }
    size_ += bytes.size();
  }

  FileRecord record() const { return {size_, checksum_.hex()}; }

 private:
  WritableFile& file_;
  Checksum checksum_;
  std::uint64_t size_ = 0;
};

}  // namespace

Draft::Draft(CheckpointStore& store, Generation generation)
    : store_(store), generation_(std::move(generation)) {}

Draft::~Draft() {
  if (committed_) return;
  unsynced_.clear();  // NFS keeps a name for a file that is open.
  try {
    detail::removeEntry(store_.fileSystem(), generation_.directory);
  } catch (const std::exception& error) {
    store_.options_.log(LogLevel::Warning,
                        std::string("A draft is left for the next start to drop: ") + error.what());
  }
}

void Draft::requireFree(const std::string& name) const {
  if (committed_) throw std::logic_error("the draft is already committed");
  if (!detail::isMemberName(name) || generation_.files.contains(name)) {
    throw std::invalid_argument("a checkpoint can't take a file named '" + name + "'");
  }
}

/// Waiting for each file in turn would leave the disk idle between them.
FileRecord Draft::writeUnsynced(const std::string& name,
                                const std::function<void(ByteSink&)>& produce) {
  constexpr std::size_t kMostOpen = 32;
  syncAllBut(kMostOpen - 1);
  auto file = store_.fileSystem().create(generation_.directory / name);
  RecordingSink sink(*file);
  produce(sink);
  file->startSync();
  unsynced_.push_back(std::move(file));
  return sink.record();
}

void Draft::syncAllBut(std::size_t newest) {
  for (; unsynced_.size() > newest; unsynced_.pop_front()) unsynced_.front()->sync();
}

FileRecord Draft::write(const std::string& name, const std::function<void(ByteSink&)>& produce) {
  requireFree(name);
  return generation_.files[name] = detail::saving([&] { return writeUnsynced(name, produce); });
}

FileRecord Draft::write(const std::string& name, Bytes content) {
  return write(name, [&](ByteSink& sink) { sink.append(content); });
}

FileRecord Draft::write(const std::string& name, std::string_view content) {
  return write(name, bytesOf(content));
}

FileRecord Draft::writeStream(const std::string& name,
                              const std::function<void(std::ostream&)>& produce) {
  return write(name, [&](ByteSink& sink) {
    detail::streamInto(sink, produce, generation_.directory / name);
  });
}

FileRecord Draft::writeFile(const std::string& name,
                            const std::function<void(const Path&)>& produce) {
  requireFree(name);
  FileSystem& files = store_.fileSystem();
  const Path file = generation_.directory / name;
  return generation_.files[name] = detail::saving([&] {
           produce(file);
           FileRecord record{files.open(file)->size(), checksumOfFile(files, file, {})};
           files.syncFile(file);
           return record;
         });
}

std::optional<FileRecord> Draft::reuse(const std::string& name) {
  requireFree(name);
  const Generation& last = store_.current_;
  const auto link = [&] {
    const Path file = last.directory / name;
    FileSystem& files = store_.fileSystem();
    // Somebody may have copied over another link to it.
    return files.exists(file) && files.stamp(file) == store_.stamps_.at(name) &&
           files.link(file, generation_.directory / name);
  };
  if (!last.files.contains(name) || !detail::saving(link)) return std::nullopt;
  generation_.replaces = last.id;
  generation_.parent = last.parent;
  return generation_.files[name] = last.files.at(name);
}

Generation Draft::commit() {
  if (committed_) throw std::logic_error("the draft is already committed");
  FileSystem& files = store_.fileSystem();
  detail::saving([&] {
    writeUnsynced(detail::kManifestName, [&](ByteSink& sink) {
      sink.append(bytesOf(detail::formatManifest(generation_)));
    });
    syncAllBut(0);
    files.syncDirectory(generation_.directory);

    const Path home = store_.directory() / detail::StoreEntry{generation_.id}.name();
    files.rename(generation_.directory, home);
    committed_ = true;
    generation_.directory = home;
    files.syncDirectory(store_.directory());
  });
  store_.makeCurrent(generation_);
  return generation_;
}

}  // namespace fermata
