#include "trainer/data/pair_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace fermata::trainer {

bool TextFiles::isStream() const { return std::ranges::any_of(paths, trainer::isStream); }

std::string TextFiles::describe() const {
  const std::string first = fmt::format("'{}'", paths.front().string());
  return paths.size() == 1 ? first : fmt::format("{} and '{}'", first, paths.back().string());
}

PairReader::PairReader(const TextFiles& files, const std::vector<Bookmark>& start,
                       bool needsFinalNewline) {
  for (std::size_t i = 0; i < files.paths.size(); ++i) {
    const Path& file = files.paths[i];
    readers_.emplace_back(file,
                          LineOptions{.needsFinalNewline = needsFinalNewline && isStream(file),
                                      .start = start.empty() ? Bookmark{} : start.at(i)});
  }
}

bool PairReader::next(TextPair& pair, const StopToken& stop) {
  if (!(readers_.size() == 1 ? nextFields(pair, stop) : nextLines(pair, stop))) return false;
  for (std::string& sentence : pair) normaliseSpaces(sentence);
  return true;
}

bool PairReader::nextFields(TextPair& pair, const StopToken& stop) {
  auto& [source, target] = pair;
  if (!readers_[0].next(source, stop)) return false;
  target.clear();
  if (source.find_first_not_of(" \t") == std::string::npos) return true;
  if (const auto fields = std::ranges::count(source, '\t') + 1; fields != 2) {
    throw errorAt(
        readers_[0].file(), line(),
        fmt::format("the line has {} field{}, but --tsv needs 2: a source, a tab and a target",
                    fields, fields == 1 ? "" : "s"));
  }
  const std::size_t tab = source.find('\t');
  target.assign(source, tab + 1);
  source.resize(tab);
  return true;
}

bool PairReader::nextLines(TextPair& pair, const StopToken& stop) {
  const bool hasSource = readers_[0].next(pair[0], stop);
  if (hasSource == readers_[1].next(pair[1], stop)) return hasSource;

  LineReader& longer = readers_[hasSource ? 0 : 1];
  std::string& extra = pair[hasSource ? 0 : 1];
  while (extra.find_first_not_of(" \t") == std::string::npos) {
    if (!longer.next(extra, stop)) return false;
  }
  const std::uint64_t unmatched = longer.count();
  const bool endless = isStream(longer.file());
  while (!endless && longer.next(extra, stop)) {
  }
  const auto count = [&](const LineReader& reader) {
    return fmt::format("{}{}", endless && &reader == &longer ? "at least " : "", reader.count());
  };
  throw CutShort(placed(longer.file(), unmatched,
                        fmt::format("the line has no partner: '{}' has {} lines and '{}' has {}",
                                    readers_[0].file().string(), count(readers_[0]),
                                    readers_[1].file().string(), count(readers_[1]))));
}

std::vector<Bookmark> PairReader::bookmarks() const {
  std::vector<Bookmark> marks;
  marks.reserve(readers_.size());
  for (const LineReader& reader : readers_) marks.push_back(reader.bookmark());
  return marks;
}

}  // namespace fermata::trainer
