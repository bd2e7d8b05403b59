#pragma once

#include <string>
#include <vector>

#include "trainer/data/corpus.hpp"
#include "trainer/data/encoding.hpp"

namespace fermata::trainer {

/// What a pass over the text has made so far. A pass that only hashes has just a `position`.
struct CorpusIndex {
  ReadPosition position;
  std::string recipe;  ///< All besides the text that the pieces depend on.
  CorpusStats stats;
  std::vector<PieceEntry> pieces;
};

/// An empty one if the file is missing or can't be trusted.
CorpusIndex readCorpusIndex(FileSystem& files, const Path& file);
/// Throws `std::system_error`.
void writeCorpusIndex(FileSystem& files, const Path& file, const CorpusIndex& index);

}  // namespace fermata::trainer
