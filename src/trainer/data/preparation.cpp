#include "trainer/data/preparation.hpp"

#include <fmt/format.h>

#include <deque>
#include <mutex>
#include <utility>

#include "base/flush_backoff.hpp"
#include "base/number.hpp"
#include "base/save_error.hpp"
#include "fermata/prefetch.hpp"

namespace fermata::trainer {
namespace {

constexpr const char* kHashingFile = "hashing.yml";

/// The blocks that one call of `BlockReader::next` returns, and the position after them.
struct Chunk {
  std::vector<TextBlock> blocks;
  ReadPosition after;
};

/// Reads ahead of the encoding, on a thread of its own.
BatchSource<Chunk> chunksOf(BlockReader& reader) {
  return [&reader](std::uint64_t, std::uint64_t,
                   const StopToken& stop) -> std::optional<Window<Chunk>> {
    if (reader.position().complete) return std::nullopt;
    const auto chunk = std::make_shared<Chunk>(Chunk{reader.next(stop)});
    chunk->after = reader.position();
    return Window<Chunk>{1, [chunk](std::size_t, const StopToken&) { return std::move(*chunk); }};
  };
}

/// Collects whole chunks into pieces, and adds each finished piece to an index.
class PieceMaker {
 public:
  PieceMaker(FileSystem& files, const Path& folder, CorpusIndex& index)
      : files_(files), folder_(folder), index_(index), pending_(index) {}

  void add(std::span<const EncodedBlock> blocks, ReadPosition after) {
    if (!piece_) piece_.emplace(files_, folder_, pending_.pieces.size());
    for (const EncodedBlock& block : blocks) {
      piece_->add(block.records, block.stats.pairs);
      pending_.stats.add(block.stats);
    }
    pending_.position = std::move(after);

    constexpr std::uint64_t kLargestPiece = 32 << 20;  // A stop can sync this much quickly.
    if (piece_->bytes() >= kLargestPiece || backoff_.isDue()) commit();
  }

  void commit() {
    if (!piece_) return;
    pending_.pieces.push_back(piece_->finish());
    piece_.reset();
    files_.syncDirectory(folder_);
    writeCorpusIndex(files_, folder_ / kCorpusIndex, index_ = pending_);
    backoff_.noteFlush();
  }

 private:
  FileSystem& files_;
  const Path& folder_;
  CorpusIndex& index_;
  CorpusIndex pending_;
  std::optional<PieceWriter> piece_;
  FlushBackoff backoff_;
};

bool isPieceName(const std::string& name) {
  const auto number = parseNumber<std::size_t>(name.substr(0, name.find('.')));
  return number && piecePath("", *number - 1) == name;
}

std::string describeRestart(const ReadPosition& position) {
  if (position.bookmarks.empty()) return "";
  constexpr std::uint64_t kFar = 64 << 20;
  const Bookmark& mark = position.bookmarks.back();
  return fmt::format(
      ", from line {}{}", mark.lines + 1,
      mark.textOffset - mark.point.textOffset > kFar
          ? "; the compressed data can't be entered there, so it is unpacked again up to that"
          : "");
}

}  // namespace

Preparation::Preparation(FileSystem& files, Path folder, const CorpusConfig& config,
                         const Vocabularies& vocabularies, const Reporter& reporter)
    : files_(files),
      folder_(std::move(folder)),
      config_(config),
      vocabularies_(vocabularies),
      reporter_(reporter),
      stamp_(stampOf(config.files)),
      index_(readCorpusIndex(files, folder_ / kCorpusIndex)) {}

void Preparation::store(const char* name, const CorpusIndex& index) {
  saving([&] {
    files_.makeDirectory(folder_);
    files_.syncDirectory(directoryOf(folder_));
    writeCorpusIndex(files_, folder_ / name, index);
  });
}

std::string Preparation::textChecksum(const StopToken& stop) {
  if (index_.position.complete && index_.position.stamp == stamp_) return index_.position.checksum;
  if (hashed_) return hashed_->checksum;

  ReadPosition start = readCorpusIndex(files_, folder_ / kHashingFile).position;
  if (start.stamp != stamp_) start = {.stamp = stamp_};
  BlockReader reader(config_.files, start);
  if (!start.complete) {
    reporter_.info(
        fmt::format("[data] Hashing {}{}", config_.files.describe(), describeRestart(start)));
  }
  try {
    for (FlushBackoff backoff; !reader.position().complete;) {
      if (backoff.isDue()) {
        store(kHashingFile, {reader.position()});
        backoff.noteFlush();
      }
      reader.next(stop);
      reporter_.progress("Hashing the corpus", reader.position().share);
    }
  } catch (const Stopped&) {
    if (reader.position().share > start.share) store(kHashingFile, {reader.position()});
    throw;
  }
  return hashed_.emplace(reader.position()).checksum;
}

std::string Preparation::recipe() const {
  const auto describe = [&](int side) {
    return (vocabularies_[side].splitsText() ? "pieces " : "words ") +
           vocabularies_.checksums()[side];
  };
  const char* weights = config_.weighsWords ? ", word weights" : ", sentence weights";
  return fmt::format("{}, {}, {} {}{}{}", describe(0), describe(1), config_.crop ? "crop" : "skip",
                     config_.maxLength, config_.files.alignments ? ", alignments" : "",
                     config_.files.weights ? weights : "");
}

/// The files' stamp has changed. This hashes the part of the text that the pieces were made from,
/// to see whether that part has changed too.
ReadPosition Preparation::rereadPrepared(const StopToken& stop) {
  if (index_.position.complete) {
    textChecksum(stop);
    return *hashed_;
  }
  const std::uint64_t lines = index_.position.bookmarks.at(0).lines;
  reporter_.info(
      fmt::format("[data] Hashing the first {} lines of {}, to see if what is prepared still holds",
                  lines, config_.files.describe()));
  BlockReader reader(config_.files, {.stamp = stamp_});
  do {
    reader.next(stop);
  } while (!reader.position().complete && reader.position().bookmarks[0].lines < lines);
  return reader.position();
}

std::optional<Corpus> Preparation::openPieces(const StopToken& stop) {
  try {
    return Corpus(files_, folder_, index_.pieces, stop);
  } catch (const std::system_error& error) {
    throw std::runtime_error(fmt::format("the prepared corpus can't be read: {}", error.what()));
  } catch (const InputError& damage) {
    reporter_.warn(fmt::format("[data] The corpus must be prepared again: {}", damage.what()));
    return std::nullopt;
  }
}

Corpus Preparation::open(const StopToken& stop) {
  const std::string wanted = recipe();
  if (index_.recipe == wanted && index_.position.stamp != stamp_ && !index_.pieces.empty()) {
    if (const ReadPosition again = rereadPrepared(stop);
        again.checksum == index_.position.checksum) {
      index_.position = again;
      store(kCorpusIndex, index_);
    }
  }
  std::optional<Corpus> corpus;
  if (index_.recipe == wanted && index_.position.stamp == stamp_) corpus = openPieces(stop);

  const auto complete = [&] {
    if (!corpus) {
      // If the preparation is stopped, the next start need not hash the text again.
      if (hashed_) store(kHashingFile, {*hashed_});
      store(kCorpusIndex, index_ = {.position = {.stamp = stamp_}, .recipe = wanted});
      for (const std::string& name : files_.list(folder_)) {
        stop.throwIfStopped();
        if (isPieceName(name)) files_.remove(folder_ / name);
      }
    }
    if (!index_.position.complete) {
      prepare(stop);
      corpus.emplace(files_, folder_, index_.pieces, stop);
    }
    if (corpus->pairs() == 0) {
      throw InputError(fmt::format("there is no pair to train on in {}: {}",
                                   config_.files.describe(), index_.stats.describe(config_)));
    }
    index_.stats.checkVocabularyFit(config_.files, vocabularies_, reporter_);
  };
  try {
    saving(complete);
  } catch (const Unreadable&) {
    throw;  // The failure may be temporary, and the pieces are still valid.
  } catch (const InputError&) {
    clear(stop);
    throw;
  }
  reporter_.info("[data] " + index_.stats.describe(config_));
  return std::move(*corpus);
}

void Preparation::prepare(const StopToken& stop) {
  reporter_.info(fmt::format("[data] Preparing {} in '{}'{}", config_.files.describe(),
                             folder_.string(), describeRestart(index_.position)));
  BlockReader reader(config_.files, index_.position);
  Prefetcher<Chunk> chunks(chunksOf(reader), {}, stop, {.capacity = 4, .threads = 1});

  std::mutex mutex;
  // The number of blocks and the end position of each chunk that is being encoded.
  std::deque<std::pair<std::size_t, ReadPosition>> ends;
  const auto supply = [&](const StopToken& /*stop*/) {
    Chunk chunk = chunks.next().value_or(Chunk{});
    const std::lock_guard lock(mutex);
    ends.emplace_back(chunk.blocks.size(), std::move(chunk.after));
    return std::move(chunk.blocks);
  };

  PieceMaker maker(files_, folder_, index_);
  std::vector<EncodedBlock> blocks;
  try {
    encodeBlocks(supply, config_, vocabularies_, stop, [&](EncodedBlock block) {
      blocks.push_back(std::move(block));
      std::unique_lock lock(mutex);
      if (blocks.size() < ends.front().first) return;
      ReadPosition after = std::move(ends.front().second);
      ends.pop_front();
      lock.unlock();
      reporter_.progress("Preparing the corpus", after.share);
      maker.add(std::exchange(blocks, {}), std::move(after));
    });
  } catch (const Stopped&) {
    maker.commit();
    throw;
  }
  maker.commit();
}

void Preparation::clear(const StopToken& stop) {
  try {
    files_.remove(folder_ / kCorpusIndex);
    for (const std::string& name : files_.list(folder_)) {
      if (stop.stopRequested()) return;
      if (isPieceName(name) || name == kHashingFile) files_.remove(folder_ / name);
    }
    if (!files_.isLink(folder_)) files_.remove(folder_);
  } catch (const std::system_error&) {
    // The error in the input is the one to report.
  }
}

}  // namespace fermata::trainer
