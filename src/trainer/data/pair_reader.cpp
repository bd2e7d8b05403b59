#include "trainer/data/pair_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "base/paths.hpp"

namespace fermata::trainer {

std::vector<Column> TextFiles::columns() const {
  std::vector<Column> present;
  if (alignments) present.push_back(*alignments);
  if (weights) present.push_back(*weights);
  return present;
}

std::vector<Path> TextFiles::all() const {
  std::vector<Path> files = paths;
  for (const Column& column : columns()) {
    if (!column.file.empty()) files.push_back(column.file);
  }
  return files;
}

int TextFiles::fields() const {
  return 2 + static_cast<int>(std::ranges::count(columns(), Path(), &Column::file));
}

bool TextFiles::isStream() const { return std::ranges::any_of(all(), trainer::isStream); }

std::string TextFiles::describe() const {
  const std::vector<Path> files = all();
  std::string text;
  for (std::size_t i = 0; i < files.size(); ++i)
    text += (i == 0 ? "" : i + 1 < files.size() ? ", " : " and ") + inQuotes(files[i]);
  return text;
}

InputError withAdviceToSkip(const BadLine& error) {
  return InputError(fmt::format("{}. --skip-bad-lines skips such lines", error.what()));
}

PairReader::PairReader(TextFiles files, const std::vector<Bookmark>& start, bool needsFinalNewline)
    : files_(std::move(files)),
      places_(files_.columns()),
      fields_(files_.fields()),
      columns_(places_.size()) {
  for (const Path& file : files_.all()) {
    const Bookmark from = start.empty() ? Bookmark{} : start.at(readers_.size());
    readers_.emplace_back(file,
                          LineOptions{.needsFinalNewline = needsFinalNewline && isStream(file),
                                      .start = from,
                                      .passesLongLines = files_.skipsBadLines});
  }
  lines_.resize(readers_.size());
}

bool PairReader::next(TextPair& pair, const StopToken& stop) {
  if (!nextLines(stop)) return false;
  if (files_.paths.size() == 1) {
    splitFields(pair);
  } else {
    for (const int side : {0, 1}) pair[side].swap(lines_[side]);
  }
  for (std::size_t i = 0, reader = files_.paths.size(); i < places_.size(); ++i) {
    if (!places_[i].file.empty()) columns_[i].swap(lines_[reader++]);
    std::ranges::replace(columns_[i], '\t', ' ');
    normaliseSpaces(columns_[i]);
  }
  for (std::string& sentence : pair) normaliseSpaces(sentence);
  return true;
}

bool PairReader::nextGood(TextPair& pair, std::uint64_t& bad, const StopToken& stop) {
  for (;; ++bad) {
    try {
      return next(pair, stop);
    } catch (const BadLine& error) {
      if (!files_.skipsBadLines) throw withAdviceToSkip(error);
    }
  }
}

void PairReader::splitFields(TextPair& pair) {
  std::string_view rest = lines_[0];
  const bool isBlank = rest.find_first_not_of(" \t") == std::string::npos;
  if (const auto found = std::ranges::count(rest, '\t') + 1; found != fields_ && !isBlank) {
    throw BadLine(readers_[0].file(), line(),
                  fmt::format("the line has {} field{}, but --tsv needs {}: {}", found,
                              found == 1 ? "" : "s", fields_,
                              fields_ == 2 ? "a source, a tab and a target"
                                           : "a source, a target, and those of --guided-alignment "
                                             "and --data-weighting"));
  }
  for (int field = 0, side = 0; field < fields_; ++field) {
    const auto place = std::ranges::find_if(places_, [&](const Column& column) {
      return column.file.empty() && column.field == field;
    });
    std::string& text = place != places_.end() ? columns_[place - places_.begin()] : pair[side++];
    text = rest.substr(0, rest.find('\t'));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
  }
}

bool PairReader::nextLines(const StopToken& stop) {
  std::exception_ptr bad;
  std::optional<std::size_t> ended;
  for (std::size_t i = 0; i < readers_.size(); ++i) {
    try {
      if (!readers_[i].next(lines_[i], stop)) ended = i;
    } catch (const BadLine&) {
      if (!bad) bad = std::current_exception();
    }
  }
  if (bad && (!ended || !files_.skipsBadLines)) std::rethrow_exception(bad);
  for (std::size_t i = 0; ended && i < readers_.size(); ++i) {
    if (readers_[i].count() > readers_[*ended].count()) requireEndOf(i, *ended, stop);
  }
  return !ended;
}

/// Reader number `longer` has just read a line that `shorter` lacks. Only blank lines may follow.
void PairReader::requireEndOf(std::size_t longer, std::size_t shorter, const StopToken& stop) {
  LineReader& reader = readers_[longer];
  std::string& extra = lines_[longer];
  const auto advance = [&] {
    try {
      return reader.next(extra, stop);
    } catch (const BadLine&) {
      if (!files_.skipsBadLines) throw;
      return true;
    }
  };
  while (extra.find_first_not_of(" \t") == std::string::npos) {
    if (!advance()) return;
  }
  const std::uint64_t unmatched = reader.count();
  const bool endless = isStream(reader.file());
  while (!endless && advance()) {
  }
  const auto count = [&](std::size_t i) {
    return fmt::format("{}{}", endless && i == longer ? "at least " : "", readers_[i].count());
  };
  const auto [first, second] = std::minmax(longer, shorter);
  throw CutShort(placed(reader.file(), unmatched,
                        fmt::format("the line has no partner: '{}' has {} lines and '{}' has {}",
                                    readers_[first].file().string(), count(first),
                                    readers_[second].file().string(), count(second))));
}

std::vector<Bookmark> PairReader::bookmarks() const {
  std::vector<Bookmark> marks;
  marks.reserve(readers_.size());
  for (const LineReader& reader : readers_) marks.push_back(reader.bookmark());
  return marks;
}

}  // namespace fermata::trainer
