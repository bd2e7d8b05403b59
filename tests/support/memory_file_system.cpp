#include "support/memory_file_system.hpp"

#include <system_error>
#include <utility>

namespace fermata::test {
namespace {

[[noreturn]] void fail(std::errc code, const Path& path) {
  throw std::system_error(std::make_error_code(code), path.string());
}

}  // namespace

class MemoryFileSystem::OpenFile final : public WritableFile,
                                         public ReadableFile,
                                         public ParallelFile {
 public:
  OpenFile(MemoryFileSystem& files, NodePtr node) : files_(files), node_(std::move(node)) {}

  void append(Bytes bytes) override { writeAt(size(), bytes); }

  void writeAt(std::uint64_t offset, Bytes bytes) override {
    const std::lock_guard lock(files_.mutex_);
    // A write that fails has still written a part.
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    const std::size_t half = text.size() / 2;
    node_->data.replace(offset, half, text.substr(0, half));
    files_.countCall();
    node_->data.replace(offset + half, text.size() - half, text.substr(half));
  }

  void sync() override {
    const std::lock_guard lock(files_.mutex_);
    files_.countCall();
    node_->syncedData = node_->data;
  }

  std::uint64_t size() override {
    const std::lock_guard lock(files_.mutex_);
    return node_->data.size();
  }

  std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) override {
    const std::lock_guard lock(files_.mutex_);
    files_.countCall();
    if (offset >= size()) return 0;
    return node_->data.copy(reinterpret_cast<char*>(buffer.data()), buffer.size(), offset);
  }

 private:
  MemoryFileSystem& files_;
  NodePtr node_;
};

void MemoryFileSystem::failCall(int n, bool forGood) {
  const std::lock_guard lock(mutex_);
  calls_ = 0;
  failAt_ = n;
  forGood_ = forGood;
}

void MemoryFileSystem::reboot(Loss loss) {
  failAt_ = -1;
  fatalName_.clear();
  if (loss != Loss::Nothing) lose(*root_, loss);
}

void MemoryFileSystem::lose(Node& node, Loss loss) {
  node.data = node.syncedData;
  if (loss == Loss::DataAndNames) node.entries = node.syncedEntries;
  node.syncedEntries = node.entries;
  for (const auto& entry : node.entries) lose(*entry.second, loss);
}

void MemoryFileSystem::countCall() {
  const int call = calls_++;
  if (failAt_ >= 0 && (call == failAt_ || (forGood_ && call > failAt_))) {
    fail(std::errc::no_space_on_device, "injected");
  }
}

MemoryFileSystem::NodePtr MemoryFileSystem::find(const Path& path) const {
  NodePtr node = root_;
  for (const Path& part : path.relative_path()) {
    if (part == ".") continue;
    const auto entry = node->entries.find(part);
    if (entry == node->entries.end()) return nullptr;
    node = entry->second;
  }
  return node;
}

MemoryFileSystem::NodePtr MemoryFileSystem::require(const Path& path) const {
  NodePtr node = find(path);
  if (!node) fail(std::errc::no_such_file_or_directory, path);
  return node;
}

void MemoryFileSystem::insert(const Path& path, NodePtr node) {
  if (!require(path.parent_path())->entries.emplace(path.filename(), std::move(node)).second) {
    fail(std::errc::file_exists, path);
  }
}

std::unique_ptr<WritableFile> MemoryFileSystem::create(const Path& file) {
  const std::lock_guard lock(mutex_);
  countCall();
  insert(file, std::make_shared<Node>(Node{.isFile = true}));
  return std::make_unique<OpenFile>(*this, require(file));
}

std::unique_ptr<ReadableFile> MemoryFileSystem::open(const Path& file) {
  const std::lock_guard lock(mutex_);
  countCall();
  return std::make_unique<OpenFile>(*this, require(file));
}

std::unique_ptr<ParallelFile> MemoryFileSystem::createParallel(const Path& file, std::uint64_t size,
                                                               Creation creation) {
  const std::lock_guard lock(mutex_);
  if (!supportsLanes) return nullptr;
  if (creation == Creation::New || !exists(file)) create(file);
  require(file)->data.resize(size);
  return std::make_unique<OpenFile>(*this, require(file));
}

std::unique_ptr<ParallelFile> MemoryFileSystem::openParallel(const Path& file) {
  const std::lock_guard lock(mutex_);
  if (!supportsLanes) return nullptr;
  countCall();
  return std::make_unique<OpenFile>(*this, require(file));
}

void MemoryFileSystem::syncFile(const Path& file) {
  const std::lock_guard lock(mutex_);
  OpenFile(*this, require(file)).sync();
}

bool MemoryFileSystem::exists(const Path& path) {
  const std::lock_guard lock(mutex_);
  countCall();
  return find(path) != nullptr;
}

std::vector<std::string> MemoryFileSystem::list(const Path& directory) {
  const std::lock_guard lock(mutex_);
  countCall();
  const NodePtr node = require(directory);
  if (node->isFile) fail(std::errc::not_a_directory, directory);
  std::vector<std::string> names;
  names.reserve(node->entries.size());
  for (const auto& entry : node->entries) names.push_back(entry.first);
  return names;
}

void MemoryFileSystem::makeDirectory(const Path& directory) {
  const std::lock_guard lock(mutex_);
  if (!exists(directory)) insert(directory, std::make_shared<Node>());
}

void MemoryFileSystem::makeDirectories(const Path& directory) {
  if (!directory.has_relative_path()) return;
  makeDirectories(directory.parent_path());
  makeDirectory(directory);
  syncDirectory(directory.parent_path());
}

void MemoryFileSystem::syncDirectory(const Path& directory) {
  const std::lock_guard lock(mutex_);
  countCall();
  const NodePtr node = require(directory);
  node->syncedEntries = node->entries;
}

void MemoryFileSystem::rename(const Path& from, const Path& to) {
  const std::lock_guard lock(mutex_);
  if (to.filename() == fatalName_) failCall(0, true);
  countCall();
  require(to.parent_path())->entries[to.filename()] = require(from);
  require(from.parent_path())->entries.erase(from.filename());
}

bool MemoryFileSystem::link(const Path& from, const Path& to) {
  const std::lock_guard lock(mutex_);
  countCall();
  if (supportsLinks) insert(to, require(from));
  return supportsLinks;
}

void MemoryFileSystem::remove(const Path& path) {
  const std::lock_guard lock(mutex_);
  if (!exists(path)) return;
  if (!require(path)->entries.empty()) fail(std::errc::directory_not_empty, path);
  require(path.parent_path())->entries.erase(path.filename());
}

std::unique_ptr<FileLock> MemoryFileSystem::tryLock(const Path& file) {
  const std::lock_guard lock(mutex_);
  countCall();
  if (!supportsLocks) fail(std::errc::no_lock_available, file);
  return std::make_unique<FileLock>();
}

}  // namespace fermata::test
