#include "support/emulation/nccl_ranks.hpp"

#include <fstream>
#include <iterator>
#include <utility>

#include "support/emulation/machine.hpp"

namespace fermata::emulation {
namespace {

std::ptrdiff_t filesIn(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::distance(std::filesystem::directory_iterator(folder, ignored), {});
}

}  // namespace

Mark& lastRankTransferOn(int device) {
  static std::map<int, Mark> marks;
  return marks[device];
}

RankEndpoint::RankEndpoint(const std::string& id, int rank, int ranks)
    : folder_(std::filesystem::temp_directory_path() / id),
      rank_(rank),
      ranks_(ranks),
      device_(currentDevice()) {
  require(!std::filesystem::exists(marker()), "no GPU is in NCCL twice");
  if (device_ == machine().stalledGpu) return;
  std::error_code ignored;  // The other ranks may be removing the folder, having given up.
  std::filesystem::create_directories(marker(), ignored);
}

std::filesystem::path RankEndpoint::marker() const {
  return folder_ / "gpus" / std::to_string(device_);
}

void RankEndpoint::addTransfer(bool sends, void* memory, std::size_t bytes, int peer,
                               StreamId stream) {
  require(!inProgress_, "a communicator has finished its last calls before it gets more");
  require(peer >= 0 && peer < ranks_ && peer != rank_, "a transfer's peer is another rank");
  require(group_.empty() || stream == stream_, "a communicator's group has one stream");
  const std::pair ends = sends ? std::pair{rank_, peer} : std::pair{peer, rank_};
  const std::string name = std::to_string(ends.first) + "-" + std::to_string(ends.second) + "-" +
                           std::to_string(transfersSoFar_[ends]++);
  group_.push_back({sends, memory, bytes, folder_ / name});
  stream_ = stream;
}

void RankEndpoint::endGroup() {
  inProgress_ = true;
  connects_ = counts().rankGroups++ != machine().unconnectedGroup;
}

RankEndpoint::State RankEndpoint::poll() {
  if (device_ == machine().brokenGpu) return State::Broken;
  joined_ = joined_ || filesIn(folder_ / "gpus") == ranks_;
  if (!joined_ || !connects_) {
    if (device_ == machine().stalledGpu || !connects_) ++counts().stalledPolls;
    return State::InProgress;
  }
  if (std::exchange(inProgress_, false) && !group_.empty()) {
    enqueuePolled(stream_, [self = shared_from_this(), left = std::exchange(group_, {})]() mutable {
      return self->advance(left);
    });
    lastRankTransferOn(device_) = endOf(stream_);
  }
  return State::Ready;
}

bool RankEndpoint::advance(std::vector<Transfer>& transfers) const {
  if (aborted_) return true;
  if (device_ == machine().stalledGpu || device_ == machine().brokenGpu) {
    ++counts().stalledPolls;
    return false;
  }
  std::vector<Transfer> left;
  for (Transfer& transfer : transfers) {
    if (!transfer.advance()) left.push_back(transfer);
  }
  transfers = std::move(left);
  return transfers.empty();
}

// A send ends only when it has been received, so ranks that disagree on the order wait for ever.
bool RankEndpoint::Transfer::advance() {
  const auto size = static_cast<std::streamsize>(bytes);
  if (sends) {
    if (std::exchange(started, true)) return !std::filesystem::exists(file);
    const std::string draft = file.string() + ".draft";
    require(std::ofstream(draft).write(static_cast<char*>(memory), size).flush().good(),
            "the temporary folder can be written");
    std::filesystem::rename(draft, file);
    return false;
  }
  if (!std::filesystem::exists(file)) return false;
  require(std::filesystem::file_size(file) == bytes, "each send has its receive, of the same size");
  std::ifstream(file).read(static_cast<char*>(memory), size);
  std::filesystem::remove(file);
  return true;
}

void RankEndpoint::abort() {
  aborted_ = true;
  std::error_code ignored;
  std::filesystem::remove(marker(), ignored);
  if (filesIn(folder_ / "gpus") == 0) std::filesystem::remove_all(folder_, ignored);
}

}  // namespace fermata::emulation
