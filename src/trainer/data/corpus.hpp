// This file writes and reads a prepared corpus: tokenised pairs on disk, in files called pieces.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/records.hpp"

namespace fermata::trainer {

/// The entry in `corpus.yml` for one piece. A piece is a file of blocks of records, followed by a
/// table of those blocks.
struct PieceEntry {
  std::uint64_t blocks = 0;
  std::string tableChecksum;
};

/// An entry of a piece's table, as it is stored.
struct BlockEntry {
  std::uint32_t units;
  std::uint32_t pairs;
  std::uint64_t checksum;
};

/// Writes one piece. Throws `std::system_error`.
class PieceWriter {
 public:
  PieceWriter(FileSystem& files, const Path& folder, std::size_t number);

  void add(const Records& records, std::uint64_t pairs);
  std::uint64_t bytes() const { return bytes_; }
  /// Appends the table and syncs the file. Call it only once.
  PieceEntry finish();

 private:
  std::unique_ptr<WritableFile> file_;
  std::vector<BlockEntry> table_;
  std::uint64_t bytes_ = 0;
};

/// A prepared corpus: blocks of pairs on disk, of which only the table is in memory.
class Corpus {
 public:
  /// Throws `Stopped`, or `InputError` if a piece is missing or its table is damaged.
  Corpus(FileSystem& files, Path folder, std::span<const PieceEntry> pieces, const StopToken& stop);

  std::uint64_t pairs() const { return pairs_; }
  std::uint64_t units() const { return units_; }
  std::size_t blocks() const { return blocks_.size(); }
  std::uint32_t pairsIn(std::size_t block) const { return blocks_[block].entry.pairs; }

  /// Returns the records of the `wanted` blocks in that order, but reads them in disk order. Throws
  /// `Stopped`, or `Halted` if a block is damaged. The next start then prepares the corpus again.
  Records read(std::span<const std::uint32_t> wanted, const StopToken& stop) const;

 private:
  struct Block {
    BlockEntry entry;
    std::uint32_t piece;
    std::uint32_t firstUnit;
  };

  FileSystem* files_;
  Path folder_;
  std::vector<Block> blocks_;
  std::uint64_t pairs_ = 0;
  std::uint64_t units_ = 0;
};

Path piecePath(const Path& folder, std::size_t number);
inline constexpr const char* kCorpusIndex = "corpus.yml";

}  // namespace fermata::trainer
