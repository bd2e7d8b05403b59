// A chunk with a computed part, such as a zip header, can't be written until later chunks have been
// fetched. It then waits in its buffer, and whichever lane fetches the last of those writes it.
#include "checkpoint/lane_writer.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <list>
#include <optional>
#include <stdexcept>

#include "checkpoint/chunked_content.hpp"

namespace fermata::detail {
namespace {

/// Lets a single lane write to a file system that only appends. Without a file, it writes nothing.
class AppendingFile final : public ParallelFile {
 public:
  explicit AppendingFile(std::unique_ptr<WritableFile> file) : file_(std::move(file)) {}

  std::uint64_t size() override { return 0; }
  std::size_t readAt(std::uint64_t /*offset*/, std::span<std::byte> /*buffer*/) override {
    return 0;
  }
  void writeAt(std::uint64_t /*offset*/, Bytes bytes) override {
    if (file_) file_->append(bytes);
  }
  void sync() override {
    if (file_) file_->sync();
  }

 private:
  std::unique_ptr<WritableFile> file_;
};

struct Output {
  Output(const FileContent& given, std::function<std::unique_ptr<ParallelFile>()> opener)
      : content(given), open(std::move(opener)) {}

  std::size_t unclaimed() const { return content.chunks() - claimed; }
  FileRecord record() const { return {content.size(), checksumOfChunks(hashes)}; }

  ChunkedContent content;
  std::function<std::unique_ptr<ParallelFile>()> open;
  std::mutex opening;
  std::unique_ptr<ParallelFile> file;
  std::vector<std::uint64_t> hashes = std::vector<std::uint64_t>(content.chunks());
  std::atomic<std::size_t> unwritten = content.chunks();

  // The writer's mutex guards the rest.
  std::size_t claimed = 0;
  std::vector<bool> fetched = std::vector<bool>(content.chunks());
  std::size_t fetchedInOrder = 0;
  int lanes = 0;  // How many lanes are working on this file.
};

class LaneWriter {
 public:
  LaneWriter(std::deque<Output>& outputs, std::size_t lanes, DeviceMemory* device,
             const StopToken& stop, std::atomic<std::uint64_t>* written)
      : stop_(stop), written_(written), buffers_(largestChunk(outputs), device) {
    std::size_t chunks = 0;
    for (Output& output : outputs) chunks += unopened_.emplace_back(&output)->content.chunks();
    lanes_ = std::min(lanes, chunks);
    std::ranges::stable_sort(unopened_, {}, &Output::unclaimed);  // The largest is taken first.
  }

  void run() {
    runLanes(lanes_, [this] { return takeTurn(); });
  }

 private:
  struct Chunk {
    Output* output;
    std::size_t index;
    std::optional<std::size_t> needs;  // It is set once the chunk has been fetched.
    BufferPool::Buffer buffer;

    bool isReady() const { return needs && *needs <= output->fetchedInOrder; }
  };

  static std::size_t largestChunk(const std::deque<Output>& outputs) {
    std::size_t size = 1;
    for (const Output& output : outputs) size = std::max(size, output.content.sizeOf(0));
    return size;
  }

  bool takeTurn() try {
    std::optional<Chunk> chunk = claim();
    if (!chunk) return false;
    Output& output = *chunk->output;
    if (!chunk->needs) fetch(*chunk);
    std::unique_lock lock(mutex_);
    if (chunk->isReady()) {
      lock.unlock();
      write(*chunk);
      chunk.reset();
      lock.lock();
    } else {
      waiting_.push_back(std::move(*chunk));
    }
    --output.lanes;
    --busyLanes_;
    changed_.notify_all();
    return true;
  } catch (...) {
    const std::lock_guard lock(mutex_);
    failed_ = true;
    changed_.notify_all();
    throw;
  }

  /// Returns a waiting chunk that is now ready, or else a new one, or nothing if this lane is done.
  std::optional<Chunk> claim() {
    std::unique_lock lock(mutex_);
    const auto ready = [&] { return std::ranges::find_if(waiting_, &Chunk::isReady); };
    changed_.wait(lock, [&] {
      const bool hasBuffer = waiting_.size() + busyLanes_ < 2 * lanes_ || busyLanes_ == 0;
      return failed_ || hasBuffer || ready() != waiting_.end();
    });
    if (failed_) return std::nullopt;
    std::optional<Chunk> chunk;
    if (const auto found = ready(); found != waiting_.end()) {
      chunk = std::move(*found);
      waiting_.erase(found);
    } else if (Output* output = nextOutput()) {
      chunk = Chunk{output, output->claimed++, std::nullopt, {}};
    } else {
      return std::nullopt;
    }
    stop_.throwIfStopped();
    ++chunk->output->lanes;
    ++busyLanes_;
    return chunk;
  }

  /// Spreads the lanes over the files, because some file systems let only one write to a file.
  Output* nextOutput() {
    std::erase_if(open_, [](const Output* output) { return output->unclaimed() == 0; });
    for (; open_.size() < lanes_ && !unopened_.empty(); unopened_.pop_back())
      open_.push_back(unopened_.back());
    const auto best = std::ranges::min_element(open_, [](const Output* a, const Output* b) {
      return a->lanes != b->lanes ? a->lanes < b->lanes : a->unclaimed() > b->unclaimed();
    });
    return best == open_.end() ? nullptr : *best;
  }

  void fetch(Chunk& chunk) {
    Output& output = *chunk.output;
    if (const std::lock_guard lock(output.opening); !output.file) output.file = output.open();
    const std::byte* address = output.content.addressOf(chunk.index);
    if (address == nullptr || !isAligned(address, output.file->alignment()))
      chunk.buffer = buffers_.take();
    output.content.fetch(chunk.index, chunk.buffer.get());
    chunk.needs = output.content.chunksNeededBy(chunk.index);

    const std::lock_guard lock(mutex_);
    output.fetched[chunk.index] = true;
    while (output.fetchedInOrder < output.fetched.size() && output.fetched[output.fetchedInOrder])
      ++output.fetchedInOrder;
  }

  void write(const Chunk& chunk) {
    Output& output = *chunk.output;
    if (chunk.buffer) output.content.complete(chunk.index, chunk.buffer.get());
    const Bytes bytes(chunk.buffer ? chunk.buffer.get() : output.content.addressOf(chunk.index),
                      output.content.sizeOf(chunk.index));
    output.hashes[chunk.index] = hashOfChunk(bytes);
    output.file->writeAt(chunk.index * kChunkBytes, bytes);
    if (written_ != nullptr) *written_ += bytes.size();
    // A disk may cache gigabytes, and a stop can't interrupt the sync that waits for them.
    constexpr std::size_t kChunksBetweenSyncs = 32;
    if (stop_.stopPossible() && (chunk.index + 1) % kChunksBetweenSyncs == 0) output.file->sync();
    if (--output.unwritten > 0) return;
    output.file->sync();
    output.file.reset();
  }

  const StopToken& stop_;
  std::atomic<std::uint64_t>* written_;
  std::size_t lanes_ = 1;
  BufferPool buffers_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Output*> unopened_;
  std::vector<Output*> open_;
  std::list<Chunk> waiting_;
  std::size_t busyLanes_ = 0;
  bool failed_ = false;
};

/// A file that is appended to needs its computed parts beforehand, which takes a pass of its own.
FileRecord writeInOrder(FileSystem& files, const FileToWrite& file, DeviceMemory* device,
                        const StopToken& stop, std::atomic<std::uint64_t>* written) {
  const FileContent* content = file.content;
  FileContent resolved;
  if (std::ranges::any_of(content->parts, [](const auto& part) { return bool(part.compute); })) {
    std::deque<Output> trial;
    trial.emplace_back(*content, [] { return std::make_unique<AppendingFile>(nullptr); });
    LaneWriter(trial, 1, device, stop, nullptr).run();
    content = &(resolved = trial.front().content.resolved());
  }
  if (file.creation == FileSystem::Creation::Overwrite) files.remove(file.path);
  std::deque<Output> one;
  one.emplace_back(*content,
                   [&] { return std::make_unique<AppendingFile>(files.create(file.path)); });
  LaneWriter(one, 1, device, stop, written).run();
  return one.front().record();
}

}  // namespace

std::vector<FileRecord> writeInLanes(FileSystem& files, const std::vector<FileToWrite>& batch,
                                     const LaneOptions& lanes, const StopToken& stop,
                                     std::atomic<std::uint64_t>* written) {
  if (batch.empty()) return {};
  DevicesInUse devices;
  for (const FileToWrite& file : batch)
    for (const FileContent::Part& part : file.content->parts) devices.add(part.device);
  const auto create = [&](const FileToWrite& file) {
    return files.createParallel(file.path, file.content->size(), file.creation);
  };

  std::vector<FileRecord> records;
  records.reserve(batch.size());
  std::unique_ptr<ParallelFile> first = create(batch.front());
  if (!first) {
    for (const FileToWrite& file : batch)
      records.push_back(writeInOrder(files, file, devices.any(), stop, written));
    return records;
  }
  std::deque<Output> outputs;
  for (const FileToWrite& file : batch) {
    outputs.emplace_back(*file.content, [&] {
      if (auto made = create(file)) return made;
      throw std::logic_error("a file system must make all of its files parallel, or none");
    });
  }
  const int count = lanesFor(lanes, first->isInMemory());
  outputs.front().file = std::move(first);
  LaneWriter(outputs, count, devices.any(), stop, written).run();
  for (const Output& output : outputs) records.push_back(output.record());
  return records;
}

}  // namespace fermata::detail
