#include "trainer/parallel/rank_collectives.hpp"

#include <functional>
#include <utility>

#include "trainer/parallel/all_reduce.hpp"
#include "trainer/parallel/sum_tree.hpp"
#include "trainer/parallel/tags.hpp"

namespace fermata::trainer {
namespace {

/// A piece of this size stays in the cache from one copy to the next, and fits `MessageBuffer`'s
/// pool.
constexpr std::size_t kPieceFloats = 1 << 16;
constexpr std::chrono::seconds kPatienceInASum{1};

MessageBuffer downloadPiece(DeviceArray array, std::size_t begin, std::size_t size) {
  MessageBuffer piece(size * sizeof(float));
  if (size > 0) array.backend->download(array.data + begin, piece.bytes());
  return piece;
}

MessageBuffer requireFloats(MessageBuffer piece, std::size_t size) {
  if (piece.bytes().size() != size * sizeof(float))
    throw std::runtime_error("the ranks' models are not of one size");
  return piece;
}

std::span<float> floatsIn(const MessageBuffer& piece) {
  return {reinterpret_cast<float*>(piece.bytes().data()), piece.bytes().size() / sizeof(float)};
}

/// The pieces go through the host, as messages.
class RankAllReduce final : OrderedAllReduce {
 public:
  RankAllReduce(Communicator& ranks, std::span<const DeviceArray> copies,
                std::span<const int> addends)
      : OrderedAllReduce(ranks.rankInfo().ranks, kPieceFloats, 1),
        ranks_(ranks),
        copies_(copies),
        ownAddends_(copies.first(addends[me_])) {
    for (int rank = 0; rank < count_; ++rank) {
      for (int copy = 0; copy < addends[rank]; ++copy) sources_.push_back({rank, copy});
    }
  }

  void run(std::size_t size) {
    reduce(0, size);
    ranks_.flush(kPatienceInASum);
  }

 private:
  struct Source {
    int rank, copy;
  };

  void scatter() override {
    for (int step = 1; step < count_; ++step) {
      const int rank = (me_ + step) % count_;
      for (const DeviceArray& copy : ownAddends_) ranks_.send(rank, kAddendTag, own(copy, rank));
    }
  }

  void addUp() override {
    const auto addend = [&](int number) {
      const auto [rank, copy] = sources_[number];
      return rank == me_ ? own(copies_[copy], me_) : receive(rank, kAddendTag, me_);
    };
    const auto add = [&](MessageBuffer sum, const MessageBuffer& other) {
      copies_[0].backend->addOnHost(floatsIn(sum), floatsIn(other));
      return sum;
    };
    sum_ = sumAsTree(static_cast<int>(sources_.size()), addend, add);
  }

  void gather() override {
    ranks_.sendToOthers(kSumTag, sum_);
    for (int rank = 0; rank < count_; ++rank) {
      const MessageBuffer piece = rank == me_ ? sum_ : receive(rank, kSumTag, rank);
      for (const auto& [backend, data] : copies_)
        backend->upload(piece.bytes(), data + beginOf(rank));
    }
  }

  MessageBuffer own(DeviceArray copy, int owner) const {
    return downloadPiece(copy, beginOf(owner), sizeOf(owner));
  }
  MessageBuffer receive(int from, Tag tag, int owner) const {
    return requireFloats(ranks_.receive(from, tag, kPatienceInASum), sizeOf(owner));
  }

  Communicator& ranks_;
  const int me_ = ranks_.rankInfo().rank, count_ = ranks_.rankInfo().ranks;
  std::span<const DeviceArray> copies_, ownAddends_;
  std::vector<Source> sources_;  // Where each addend of the tree is.
  MessageBuffer sum_;
};

}  // namespace

// Each rank passes a piece on to the next, so the time hardly grows with their number.
void broadcast(Communicator& ranks, kernels::Backend& backend, float* array, std::size_t size) {
  const RankInfo& rankInfo = ranks.rankInfo();
  for (std::size_t begin = 0; begin < size && !ranks.isAlone(); begin += kPieceFloats) {
    ranks.stop().throwIfStopped();
    const std::size_t floats = std::min(kPieceFloats, size - begin);
    const MessageBuffer piece =
        ranks.leads() ? downloadPiece({&backend, array}, begin, floats)
                      : requireFloats(ranks.receive(rankInfo.rank - 1, kBroadcastTag), floats);
    if (rankInfo.rank + 1 < rankInfo.ranks) ranks.send(rankInfo.rank + 1, kBroadcastTag, piece);
    if (!ranks.leads()) backend.upload(piece.bytes(), array + begin);
    ranks.flush();
  }
}

void allReduce(Communicator& ranks, std::span<const DeviceArray> copies, std::size_t size,
               std::span<const int> addends) {
  RankAllReduce(ranks, copies, addends).run(size);
}

double allReduce(Communicator& ranks, const std::vector<double>& numbers) {
  ranks.sendToOthers(kNumbersTag, MessageWriter().list(numbers).buffer());
  std::vector<double> all;
  for (int rank = 0; rank < ranks.rankInfo().ranks; ++rank) {
    const std::vector<double> some =
        rank == ranks.rankInfo().rank
            ? numbers
            : MessageReader(ranks.receive(rank, kNumbersTag, kPatienceInASum))
                  .list<std::vector<double>>();
    all.insert(all.end(), some.begin(), some.end());
  }
  ranks.flush(kPatienceInASum);
  return sumAsTree(
      static_cast<int>(all.size()), [&](int i) { return all[i]; }, std::plus<>());
}

}  // namespace fermata::trainer
