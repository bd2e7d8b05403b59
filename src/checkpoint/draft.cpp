// Implements the calls of a draft that write at once, and its commit.
#include <algorithm>
#include <exception>
#include <stdexcept>
#include <utility>

#include "base/save_error.hpp"
#include "checkpoint/draft_state.hpp"
#include "checkpoint/lane_reader.hpp"
#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"
#include "checkpoint/sink_stream.hpp"
#include "fermata/checksum.hpp"

namespace fermata {
namespace {

class RecordingSink final : public ByteSink {
 public:
  explicit RecordingSink(ByteSink& file) : file_(file) {}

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
  ByteSink& file_;
  Checksum checksum_;
  std::uint64_t size_ = 0;
  std::exception_ptr error_;
};

/// A library may have made a hard link to a user's file, and an edit of that would then damage
/// every generation.
void makeOwnCopy(FileSystem& files, const Path& file) {
  std::error_code error;
  if (std::filesystem::hard_link_count(file, error) > 1 && !error) copyIntoPlace(files, file, file);
}

/// Records and syncs everything in a folder that a library has filled.
void addFolder(detail::DraftState& draft, const std::string& folder) {
  FileSystem& files = draft.files();
  const std::optional<std::vector<std::string>> names =
      detail::namesInFolder(files, draft.pathOf(folder));
  if (!names) throw SaveError("'" + draft.pathOf(folder).string() + "' is not a folder");
  draft.generation.folders.insert(folder);
  for (const std::string& inner : *names) {
    const std::string name = (Path(folder) / inner).native();
    const Path path = draft.pathOf(name);
    if (files.isLink(path))
      throw SaveError("'" + path.string() + "' is a link, which a checkpoint can't hold");
    if (detail::namesInFolder(files, path)) {
      addFolder(draft, name);
      continue;
    }
    makeOwnCopy(files, path);
    const detail::ReadPlan plan{.checksum = detail::ChecksumKind::Chunks,
                                .lanes = draft.generation.lanes};
    draft.generation.files[name] = detail::readInLanes(files, path, plan, {});
    files.syncFile(path);
  }
  files.syncDirectory(draft.pathOf(folder));
}

}  // namespace

Draft::Draft(CheckpointStore& store, Generation generation, int rank, std::uint32_t attempt)
    : store_(store),
      state_(std::make_unique<detail::DraftState>(std::move(generation), rank, attempt)) {
  store_.drafting_ = true;
}

Draft::Draft(Draft&& other) noexcept = default;

Draft::~Draft() {
  if (!state_ || state_->committed) return;
  store_.drafting_ = false;
  if (state_->rank != 0) return;  // The folder is the leader's.
  state_->unsynced.clear();       // NFS keeps a name for a file that is open.
  try {
    store_.requireLock();  // Without the lock, the draft or its name may be another process's.
    detail::removeDraft(store_.fileSystem(), state_->generation.directory);
  } catch (const std::exception& error) {
    store_.options_.log(LogLevel::Warning,
                        std::string("A draft is left for the next start to drop: ") + error.what());
  }
}

detail::DraftState& Draft::open() const {
  if (!state_ || state_->committed) throw std::logic_error("the draft is already committed");
  return *state_;
}

void Draft::markNoUpdate() { open().noUpdate = true; }

void Draft::keepForGood() { open().generation.keptForGood = true; }

const FileRecord& Draft::record(const std::string& name) const {
  return open().generation.files.at(name);
}

void Draft::add(const std::string& name, const std::function<void()>& write) {
  detail::DraftState& state = open();
  state.requireFree(name);
  const bool failedBefore = std::exchange(state.failed, true);  // It stays set if this throws.
  saving([&] {
    state.claim(name);
    write();
  });
  state.failed = failedBefore;
}

FileRecord Draft::write(const std::string& name, const std::function<void(ByteSink&)>& produce) {
  add(name, [&] {
    state_->writeUnsynced(name, [&](ByteSink& file) {
      RecordingSink sink(file);
      produce(sink);
      state_->generation.files[name] = sink.record();
    });
  });
  return record(name);
}

FileRecord Draft::write(const std::string& name, Bytes content) {
  return write(name, [&](ByteSink& sink) { sink.append(content); });
}

FileRecord Draft::write(const std::string& name, std::string_view content) {
  return write(name, bytesOf(content));
}

FileRecord Draft::writeStream(const std::string& name,
                              const std::function<void(std::ostream&)>& produce) {
  return write(name,
               [&](ByteSink& sink) { detail::streamInto(sink, produce, state_->pathOf(name)); });
}

FileRecord Draft::writeFile(const std::string& name,
                            const std::function<void(const Path&)>& produce) {
  add(name, [&] {
    FileSystem& files = store_.fileSystem();
    const Path file = state_->pathOf(name);
    produce(file);
    makeOwnCopy(files, file);
    FileRecord& record = state_->generation.files[name];
    // Listing a large draft for each file would take quadratic time, and a shared one has the files
    // of other ranks. The check then waits for the commit.
    constexpr std::size_t kFew = 32;
    state_->mayHaveStrayFiles = state_->generation.files.size() > kFew || state_->attempt != 0;
    if (!state_->mayHaveStrayFiles) state_->requireNoStrayFile();
    record = {files.open(file)->size(), checksumOfFile(files, file, {})};
    files.syncFile(file);
  });
  return record(name);
}

void Draft::writeFolder(const std::string& name, const std::function<void(const Path&)>& produce) {
  add(name, [&] {
    store_.fileSystem().makeDirectory(state_->pathOf(name));
    produce(state_->pathOf(name));
    state_->mayHaveStrayFiles = true;
    addFolder(*state_, name);
  });
}

void Draft::copy(const Generation& other, const std::string& name, const StopToken& stop) {
  add(name, [&] { state_->copyFrom(other, name, stop); });
}

std::optional<FileRecord> Draft::reuse(const std::string& name) {
  detail::DraftState& state = open();
  state.requireFree(name);
  const CheckpointStore::Verified& last = store_.current_;
  const auto link = [&] {
    if (state.rank != 0 || !last.stillHas(name)) return false;
    state.claim(name);
    return store_.fileSystem().link(last.directory / name, state.pathOf(name));
  };
  if (!saving(link)) return std::nullopt;
  state.reused.insert(name);
  return state.generation.files[name] = last.files.at(name);
}

/// Makes sure that damage to one file can't reach both of the last two generations.
void Draft::placeAfterLast() {
  detail::DraftState& state = *state_;
  Generation& generation = state.generation;
  if (state.reused.empty()) return;
  const CheckpointStore::Verified& last = store_.current_;
  if (state.noUpdate || state.reused.size() == generation.files.size()) {
    generation.replaces = last.id;
    generation.parent = last.parent;
    generation.restores = last.restores;
    generation.keptForGood = generation.keptForGood || last.keptForGood;
    return;
  }
  FileSystem& files = store_.fileSystem();
  const CheckpointStore::Verified& older = store_.previous_;
  for (const std::string& name : state.reused) {
    const Path file = state.pathOf(name);
    files.remove(file);
    if (older.stillHas(name) && older.files.at(name).checksum == last.files.at(name).checksum &&
        files.link(older.directory / name, file)) {
      continue;
    }
    state.copyFrom(last, name, {});
  }
}

/// Leaves the draft marked as failed, so that it can't be finished twice.
void Draft::finishFiles() {
  flush();
  state_->failed = true;
  saving([&] {
    for (const std::string& name : std::exchange(state_->spare, {}))
      store_.fileSystem().remove(state_->pathOf(name));
  });
}

Generation Draft::commit() {
  detail::DraftState& state = open();
  if (state.rank != 0) throw std::logic_error("only the leader commits; other ranks submit");
  finishFiles();
  FileSystem& files = store_.fileSystem();
  Generation& generation = state.generation;
  saving([&] {
    if (state.mayHaveStrayFiles || state.attempt != 0) state.requireNoStrayFile();
    placeAfterLast();
    generation.origin = store_.originOfCommit(generation.id);
    state.writeUnsynced(detail::kManifestName, [&](ByteSink& sink) {
      sink.append(bytesOf(detail::formatManifest(generation)));
    });
    state.syncAllBut(0);
    files.syncDirectory(generation.directory);

    const Path home = store_.directory() / detail::StoreEntry{generation.id}.name();
    store_.requireLock();
    files.rename(generation.directory, home);
    state.committed = true;
    store_.drafting_ = store_.goesBack_ = false;
    generation.directory = home;
    files.syncDirectory(store_.directory());
  });
  store_.makeCurrent(generation);
  return generation;
}

}  // namespace fermata
