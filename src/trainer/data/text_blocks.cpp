#include "trainer/data/text_blocks.hpp"

#include "base/digest.hpp"

namespace fermata::trainer {

bool TextBlock::fill(PairReader& reader, const StopToken& stop, std::size_t most) {
  for (TextPair pair; lines.size() < most && text.size() < kMaxBytes;) {
    if (!reader.nextGood(pair, bad, stop)) return false;
    if (pair[0].empty() && pair[1].empty()) {
      ++blank;
      continue;
    }
    for (const std::string& sentence : pair) text.append(sentence).push_back('\n');
    for (const std::string& column : reader.columns()) text.append(column).push_back('\n');
    lines.push_back(reader.line());
  }
  return true;
}

std::string stampOf(const TextFiles& files) {
  std::string stamp;
  for (const Path& file : files.all()) stamp += (stamp.empty() ? "" : ", ") + stampOf(file);
  // The same files give another text if they are read in another way.
  for (const Column& column : files.columns()) stamp += ", field " + std::to_string(column.field);
  if (files.skipsBadLines) stamp += ", without bad lines";
  return stamp;
}

std::vector<TextBlock> BlockReader::next(const StopToken& stop) {
  constexpr std::size_t kBytesAtATime = 1 << 20;
  std::vector<TextBlock> blocks;
  ReadPosition after{.stamp = position_.stamp, .checksum = position_.checksum};
  for (std::size_t bytes = 0; bytes < kBytesAtATime && !after.complete;) {
    TextBlock& block = blocks.emplace_back();
    after.complete = !block.fill(reader_, stop);
    bytes += block.text.size();
    // The checksums are chained, because the state of a running checksum can't be saved.
    if (!block.text.empty()) after.checksum = digestOf(after.checksum + digestOf(block.text));
  }
  if (!after.complete) {
    after.bookmarks = reader_.bookmarks();
  } else if (stampOf(files_) != after.stamp) {
    throw InputError(files_.describe() + " changed while being read");
  }
  after.share = after.complete ? 1 : reader_.share();
  position_ = std::move(after);
  return blocks;
}

}  // namespace fermata::trainer
