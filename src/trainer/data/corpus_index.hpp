// This file reads and writes the index that records how much of a corpus has been prepared.

#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

#include "trainer/data/corpus.hpp"
#include "trainer/data/encoding.hpp"

namespace fermata::trainer {

/// The results so far of a pass over the text. A pass that only hashes fills in only `position`.
struct CorpusIndex {
  ReadPosition position;
  std::string recipe;  ///< Describes everything that the pieces depend on, apart from the text.
  CorpusStats stats;
  std::vector<PieceEntry> pieces;
};

/// These two add a position's keys to a mapping, and read them back.
void writePosition(const YAML::Node& mapping, const ReadPosition& position);
ReadPosition readPosition(const YAML::Node& mapping);

/// Returns an empty index if the file is missing or can't be trusted.
CorpusIndex readCorpusIndex(FileSystem& files, const Path& file);
/// Throws `std::system_error`.
void writeCorpusIndex(FileSystem& files, const Path& file, const CorpusIndex& index);

}  // namespace fermata::trainer
