#include "trainer/inference/window_reader.hpp"

#include <utility>

#include "base/digest.hpp"

namespace fermata::trainer {

WindowReader::WindowReader(TextFiles files, bool sourcesOnly, std::size_t windowSize)
    : files_(std::move(files)), sourcesOnly_(sourcesOnly), windowSize_(windowSize) {
  open({}, 0);
  if (!files_.isStream()) position_.stamp = stampOf(files_);
}

void WindowReader::open(const ReadPosition& start, std::uint64_t lines) {
  if (sourcesOnly_) {
    sources_.emplace(
        files_.paths.at(0),
        LineOptions{.start = start.bookmarks.empty() ? Bookmark{} : start.bookmarks[0]});
  } else {
    pairs_.emplace(files_, start.bookmarks);
  }
  position_ = start;
  lines_ = lines;
}

bool WindowReader::resumeAt(const ReadPosition& position, std::uint64_t lines,
                            const StopToken& stop) {
  if (position.stamp == position_.stamp) {
    open(position, lines);
    return true;
  }
  const ReadPosition start = position_;
  while (!position_.complete && (lines_ < lines || (position.complete && lines_ == lines)))
    next(stop);
  if (lines_ == lines && position_.checksum == position.checksum) return true;
  open(start, 0);
  return false;
}

bool WindowReader::nextLine(TextPair& pair, const StopToken& stop) {
  if (pairs_) return pairs_->next(pair, stop);
  const bool found = sources_->next(pair[0], stop);
  normaliseSpaces(pair[0]);
  return found;
}

std::vector<TextPair> WindowReader::next(const StopToken& stop) {
  const auto isIdle = [&] { return pairs_ ? pairs_->isIdle() : sources_->isIdle(); };
  std::vector<TextPair> window;
  Checksum text;
  for (TextPair pair;
       !position_.complete && window.size() < windowSize_ && (window.empty() || !isIdle());) {
    position_.complete = !nextLine(pair, stop);
    if (position_.complete) break;
    text.append(bytesOf(pair[0] + "\n" + pair[1] + "\n"));
    window.push_back(pair);
  }
  if (window.empty()) return window;
  lines_ += window.size();
  position_.checksum = digestOf(position_.checksum + text.hex());
  position_.share = pairs_ ? pairs_->share() : sources_->share();
  position_.bookmarks = pairs_ ? pairs_->bookmarks() : std::vector{sources_->bookmark()};
  return window;
}

}  // namespace fermata::trainer
