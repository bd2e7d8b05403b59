#include <algorithm>
#include <exception>
#include <stdexcept>
#include <utility>

#include "base/save_error.hpp"
#include "checkpoint/copy.hpp"
#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"
#include "checkpoint/sink_stream.hpp"
#include "fermata/checkpoint.hpp"
#include "fermata/checksum.hpp"

namespace fermata {
namespace {

class RecordingSink final : public ByteSink {
 public:
  explicit RecordingSink(WritableFile& file) : file_(file) {}

  void append(Bytes bytes) override {
    // Small pieces are still in the cache when they are copied to the file.
    constexpr std::size_t kCachedBytes = 1 << 20;
    for (std::size_t done = 0; done < bytes.size(); done += kCachedBytes) {
      const Bytes piece = bytes.subspan(done, std::min(kCachedBytes, bytes.size() - done));
      checksum_.append(piece);
      try {
        file_.append(piece);
      } catch (...) {
        error_ = std::current_exception();
        throw;
      }
    }
    size_ += bytes.size();
  }

  /// Throws if a write has failed, because a callback from C code may have had to swallow the
  /// error.
  FileRecord record() const {
    if (error_) std::rethrow_exception(error_);
    return {size_, checksum_.hex()};
  }

 private:
  WritableFile& file_;
  Checksum checksum_;
  std::uint64_t size_ = 0;
  std::exception_ptr error_;
};

}  // namespace

Draft::Draft(CheckpointStore& store, Generation generation)
    : store_(store), generation_(std::move(generation)) {
  store_.drafting_ = true;
}

Draft::Draft(Draft&& other) noexcept
    : store_(other.store_),
      generation_(std::move(other.generation_)),
      unsynced_(std::move(other.unsynced_)),
      reused_(std::move(other.reused_)),
      noUpdate_(other.noUpdate_),
      mayHaveStrayFiles_(other.mayHaveStrayFiles_),
      closed_(std::exchange(other.closed_, true)),
      failed_(other.failed_) {}

Draft::~Draft() {
  if (closed_) return;
  store_.drafting_ = false;
  unsynced_.clear();  // NFS keeps a name for a file that is open.
  try {
    store_.requireLock();  // Without the lock, the draft or its name may be another process's.
    detail::removeDraft(store_.fileSystem(), generation_.directory);
  } catch (const std::exception& error) {
    store_.options_.log(LogLevel::Warning,
                        std::string("A draft is left for the next start to drop: ") + error.what());
  }
}

void Draft::requireFree(const std::string& name) const {
  if (closed_) throw std::logic_error("the draft is already committed");
  if (!detail::isMemberName(name) || generation_.files.contains(name)) {
    throw std::invalid_argument("a checkpoint can't take a file named '" + name + "'");
  }
}

/// Writes a file and leaves its sync for later. Syncing each file in turn would leave the disk idle
/// between them.
FileRecord Draft::writeUnsynced(const std::string& name,
                                const std::function<void(ByteSink&)>& produce) {
  constexpr std::size_t kMaxOpen = 32;
  syncAllBut(kMaxOpen - 1);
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

FileRecord Draft::add(const std::string& name, const std::function<FileRecord()>& write) {
  requireFree(name);
  const bool failedBefore = std::exchange(failed_, true);  // It stays set if this throws.
  FileRecord record = saving(write);
  failed_ = failedBefore;
  return generation_.files[name] = std::move(record);
}

FileRecord Draft::write(const std::string& name, const std::function<void(ByteSink&)>& produce) {
  return add(name, [&] { return writeUnsynced(name, produce); });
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

void Draft::requireNoStrayFile() const {
  for (const std::string& name : store_.fileSystem().list(generation_.directory)) {
    if (generation_.files.contains(name)) continue;
    throw SaveError("writing a file in '" + generation_.directory.string() + "' has also made '" +
                    name + "', which no checksum would cover");
  }
}

FileRecord Draft::writeFile(const std::string& name,
                            const std::function<void(const Path&)>& produce) {
  return add(name, [&] {
    FileSystem& files = store_.fileSystem();
    const Path file = generation_.directory / name;
    produce(file);
    FileRecord& record = generation_.files[name];
    // Listing a large draft for each file would take quadratic time, so that waits for the commit.
    constexpr std::size_t kFew = 32;
    mayHaveStrayFiles_ = generation_.files.size() > kFew;
    if (!mayHaveStrayFiles_) requireNoStrayFile();
    record = {files.open(file)->size(), checksumOfFile(files, file, {})};
    files.syncFile(file);
    return record;
  });
}

std::optional<FileRecord> Draft::reuse(const std::string& name) {
  requireFree(name);
  const CheckpointStore::Verified& last = store_.current_;
  const auto link = [&] {
    return last.stillHas(name) &&
           store_.fileSystem().link(last.directory / name, generation_.directory / name);
  };
  if (!saving(link)) return std::nullopt;
  reused_.insert(name);
  return generation_.files[name] = last.files.at(name);
}

/// Makes sure that damage to one file can't reach both of the generations that are kept.
void Draft::placeAfterLast() {
  if (reused_.empty()) return;
  const CheckpointStore::Verified& last = store_.current_;
  if (noUpdate_ || reused_.size() == generation_.files.size()) {
    generation_.replaces = last.id;
    generation_.parent = last.parent;
    return;
  }
  FileSystem& files = store_.fileSystem();
  const CheckpointStore::Verified& older = store_.previous_;
  for (const std::string& name : reused_) {
    const Path file = generation_.directory / name;
    const std::string& checksum = last.files.at(name).checksum;
    files.remove(file);
    if (older.stillHas(name) && older.files.at(name).checksum == checksum &&
        files.link(older.directory / name, file)) {
      continue;
    }
    const auto copy = [&](ByteSink& sink) {
      detail::copyTo(sink, *files.open(last.directory / name), {});
    };
    if (writeUnsynced(name, copy).checksum != checksum)
      throw SaveError("'" + (last.directory / name).string() +
                      "' has changed, and can't be reused");
  }
}

Generation Draft::commit() {
  if (closed_) throw std::logic_error("the draft is already committed");
  if (std::exchange(failed_, true))
    throw SaveError("a file of the checkpoint was not written whole");
  FileSystem& files = store_.fileSystem();
  saving([&] {
    if (mayHaveStrayFiles_) requireNoStrayFile();
    placeAfterLast();
    writeUnsynced(detail::kManifestName, [&](ByteSink& sink) {
      sink.append(bytesOf(detail::formatManifest(generation_)));
    });
    syncAllBut(0);
    files.syncDirectory(generation_.directory);

    const Path home = store_.directory() / detail::StoreEntry{generation_.id}.name();
    store_.requireLock();
    files.rename(generation_.directory, home);
    closed_ = true;
    store_.drafting_ = false;
    generation_.directory = home;
    files.syncDirectory(store_.directory());
  });
  store_.makeCurrent(generation_);
  return generation_;
}

}  // namespace fermata
