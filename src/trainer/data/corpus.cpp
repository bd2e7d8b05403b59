#include "trainer/data/corpus.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <system_error>
#include <utility>

#include "base/digest.hpp"
#include "base/number.hpp"

namespace fermata::trainer {
namespace {

static_assert(std::endian::native == std::endian::little,
              "pieces are stored as they lie in memory");

std::uint64_t checksumOfBlock(std::span<const RecordUnit> records) {
  return parseNumber<std::uint64_t>(digestOf(std::as_bytes(records)), 16).value();
}

std::vector<BlockEntry> readTable(FileSystem& files, const Path& path, const PieceEntry& piece) {
  try {
    const auto file = files.open(path);
    std::vector<BlockEntry> table(piece.blocks);
    const auto bytes = std::as_writable_bytes(std::span(table));
    if (file->size() >= bytes.size()) file->readAt(file->size() - bytes.size(), bytes);
    if (digestOf(bytes) == piece.tableChecksum) return table;
  } catch (const std::system_error& error) {
    // Only a missing file shows that the piece is bad. Any other error is passed on.
    if (error.code() != std::errc::no_such_file_or_directory) throw;
    throw InputError(error.what());
  }
  throw InputError(fmt::format("'{}' is damaged", path.string()));
}

}  // namespace

Path piecePath(const Path& folder, std::size_t number) {
  return folder / fmt::format("{:06}.piece", number + 1);
}

PieceWriter::PieceWriter(FileSystem& files, const Path& folder, std::size_t number) {
  files.remove(piecePath(folder, number));  // A killed process may have left a partial file.
  file_ = files.create(piecePath(folder, number));
}

void PieceWriter::add(const Records& records, std::uint64_t pairs) {
  if (pairs == 0) return;
  file_->append(std::as_bytes(std::span(records)));
  bytes_ += std::span(records).size_bytes();
  table_.push_back({static_cast<std::uint32_t>(records.size()), static_cast<std::uint32_t>(pairs),
                    checksumOfBlock(records)});
}

PieceEntry PieceWriter::finish() {
  const Bytes table = std::as_bytes(std::span(table_));
  file_->append(table);
  file_->sync();
  return {table_.size(), digestOf(table)};
}

Corpus::Corpus(FileSystem& files, Path folder, std::span<const PieceEntry> pieces,
               const StopToken& stop)
    : files_(&files), folder_(std::move(folder)) {
  for (std::uint32_t piece = 0; piece < pieces.size(); ++piece) {
    stop.throwIfStopped();
    std::uint32_t firstUnit = 0;
    for (const BlockEntry& entry : readTable(files, piecePath(folder_, piece), pieces[piece])) {
      blocks_.push_back({entry, piece, firstUnit});
      firstUnit += entry.units;
      pairs_ += entry.pairs;
    }
    units_ += firstUnit;
  }
}

Records Corpus::read(std::span<const std::uint32_t> wanted, const StopToken& stop) const {
  // Each is a block and its offset in the result.
  std::vector<std::pair<std::uint32_t, std::size_t>> places;
  std::size_t total = 0;
  for (const std::uint32_t block : wanted) {
    places.emplace_back(block, total);
    total += blocks_[block].entry.units;
  }
  std::ranges::sort(places);

  Records records(total);
  std::unique_ptr<ReadableFile> file;
  Path path;
  try {
    for (const auto& [number, place] : places) {
      stop.throwIfStopped();
      const Block& block = blocks_[number];
      if (Path next = piecePath(folder_, block.piece); next != path) {
        file = files_->open(path = std::move(next));
      }
      const std::span to = std::span(records).subspan(place, block.entry.units);
      file->readAt(block.firstUnit * sizeof(RecordUnit), std::as_writable_bytes(to));
      if (checksumOfBlock(to) != block.entry.checksum) {
        files_->remove(folder_ / kCorpusIndex);
        throw Halted(
            fmt::format("'{}' is damaged; the same command prepares it again", path.string()));
      }
    }
  } catch (const std::system_error& error) {
    throw Halted(fmt::format("the prepared corpus can't be read: {}", error.what()));
  }
  return records;
}

}  // namespace fermata::trainer
