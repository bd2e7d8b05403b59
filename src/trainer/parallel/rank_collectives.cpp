#include "trainer/parallel/rank_collectives.hpp"

#include <array>
#include <functional>
#include <numeric>
#include <utility>
#include "trainer/parallel/all_reduce.hpp"
#include "trainer/parallel/tags.hpp"

namespace fermata::trainer {
namespace {

/// A piece of this size stays in the cache from one copy to the next, and fits `MessageBuffer`'s
/// pool.
constexpr std::size_t kPieceFloats = 1 << 16;
constexpr std::chrono::seconds kPatienceInASum{1};

/// Part of an array, and a number that travels with it.
struct Piece {
  explicit Piece(std::size_t floats) : buffer(sizeof(double) + floats * sizeof(float)) {}
  Piece(MessageBuffer received, std::size_t floats) : buffer(std::move(received)) {
    if (buffer.bytes().size() != sizeof(double) + floats * sizeof(float))
      throw std::runtime_error("the ranks' models are not of one size");
  }

  double& number() const { return *reinterpret_cast<double*>(buffer.bytes().data()); }
  std::span<std::byte> bytes() const { return buffer.bytes().subspan(sizeof(double)); }
  float* floats() const { return reinterpret_cast<float*>(bytes().data()); }

  MessageBuffer buffer;
};

Piece downloadPiece(DeviceArray array, std::size_t begin, std::size_t size, double number) {
  Piece piece(size);
  piece.number() = number;
  if (size > 0) array.backend->download(array.data + begin, piece.bytes());
  return piece;
}

double squaresOf(const float* values, std::size_t size) {
  std::array<double, 8> lanes{};
  std::size_t i = 0;
  for (; i + lanes.size() <= size; i += lanes.size()) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane)
      lanes[lane] += static_cast<double>(values[i + lane]) * values[i + lane];
  }
  for (; i < size; ++i) lanes[0] += static_cast<double>(values[i]) * values[i];
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

/// The pieces go through the host, as messages. Each carries a number too. On the way to the owner
/// that is the sending rank's own number, and on the way back it is the sum of the piece's squares.
class RankAllReduce final : OrderedAllReduce {
 public:
  RankAllReduce(Communicator& ranks, std::span<const DeviceArray> copies, double number)
      : OrderedAllReduce(ranks.rankInfo().ranks, kPieceFloats, 1),
        ranks_(ranks),
        copies_(copies),
        number_(number) {}

  ReducedScalars run(std::size_t size) {
    reduce(size);
    ranks_.flush(kPatienceInASum);
    return sums_;
  }

 private:
  void scatter() override {
    for (int step = 1; step < count_; ++step) {
      const int rank = (me_ + step) % count_;
      ranks_.send(rank, kAddendTag, own(rank).buffer);
    }
  }

  void accumulate(std::size_t member) override {
    const int rank = static_cast<int>(member);
    const Piece addend = rank == me_ ? own(me_) : receive(rank, kAddendTag, me_);
    if (rank == 0) return void(sum_ = addend);
    sum_.number() += addend.number();
    std::transform(sum_.floats(), sum_.floats() + sizeOf(me_), addend.floats(), sum_.floats(),
                   std::plus<>());
  }

  void gather() override {
    sums_.numbers = std::exchange(sum_.number(), squaresOf(sum_.floats(), sizeOf(me_)));
    ranks_.sendToOthers(kSumTag, sum_.buffer);
    double squares = 0;
    for (int rank = 0; rank < count_; ++rank) {
      const Piece piece = rank == me_ ? sum_ : receive(rank, kSumTag, rank);
      squares += piece.number();
      for (const auto& [backend, data] : copies_)
        backend->upload(piece.bytes(), data + beginOf(rank));
    }
    sums_.squares += squares;
  }

  Piece own(int owner) const {
    return downloadPiece(copies_[0], beginOf(owner), sizeOf(owner), number_);
  }
  Piece receive(int from, Tag tag, int owner) const {
    return {ranks_.receive(from, tag, kPatienceInASum), sizeOf(owner)};
  }

  Communicator& ranks_;
  const int me_ = ranks_.rankInfo().rank, count_ = ranks_.rankInfo().ranks;
  std::span<const DeviceArray> copies_;
  double number_;
  Piece sum_{0};
  ReducedScalars sums_;
};

}  // namespace

// Each rank passes a piece on to the next, so the time hardly grows with their number.
void broadcast(Communicator& ranks, kernels::Backend& backend, float* array, std::size_t size) {
  const RankInfo& rankInfo = ranks.rankInfo();
  for (std::size_t begin = 0; begin < size && !ranks.isAlone(); begin += kPieceFloats) {
    ranks.stop().throwIfStopped();
    const std::size_t floats = std::min(kPieceFloats, size - begin);
    const Piece piece = ranks.leads()
                            ? downloadPiece({&backend, array}, begin, floats, 0)
                            : Piece(ranks.receive(rankInfo.rank - 1, kBroadcastTag), floats);
    if (rankInfo.rank + 1 < rankInfo.ranks)
      ranks.send(rankInfo.rank + 1, kBroadcastTag, piece.buffer);
    if (!ranks.leads()) backend.upload(piece.bytes(), array + begin);
    ranks.flush();
  }
}

ReducedScalars allReduce(Communicator& ranks, std::span<const DeviceArray> copies, std::size_t size,
                         double number) {
  return RankAllReduce(ranks, copies, number).run(size);
}

}  // namespace fermata::trainer
