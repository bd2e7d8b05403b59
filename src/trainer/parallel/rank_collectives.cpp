#include "trainer/parallel/rank_collectives.hpp"

#include <array>
#include <functional>
#include <numeric>

namespace fermata::trainer {
namespace {

constexpr std::size_t kPieceFloats = 1 << 16;  // It stays in the cache from one copy to the next.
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

/// A stretch of the array, of which each rank sums one piece for all.
class SummingRound {
 public:
  SummingRound(Communicator& communicator, std::span<const DeviceArray> copies, std::size_t begin,
               std::size_t size)
      : communicator_(communicator),
        rankInfo_(communicator.rankInfo()),
        copies_(copies),
        begin_(begin),
        size_(size) {}

  ReducedScalars run(double number) const {
    for (int step = 1; step < rankInfo_.ranks; ++step) {
      const int rank = (rankInfo_.rank + step) % rankInfo_.ranks;
      communicator_.post(rank, Tag::Addend, own(rank, number).buffer);
    }
    const Piece sum = sumUp(own(rankInfo_.rank, number));
    ReducedScalars sums{sum.number()};
    sum.number() = squaresOf(sum.floats(), sizeOf(rankInfo_.rank));
    communicator_.sendToOthers(Tag::Sum, sum.buffer);

    for (int rank = 0; rank < rankInfo_.ranks; ++rank) {
      const Piece piece = rank == rankInfo_.rank ? sum : take(rank, Tag::Sum, sizeOf(rank));
      sums.squares += piece.number();
      for (const auto& [backend, data] : copies_)
        backend->upload(piece.bytes(), data + beginOf(rank));
    }
    return sums;
  }

 private:
  std::size_t beginOf(int rank) const { return begin_ + size_ * rank / rankInfo_.ranks; }
  std::size_t sizeOf(int rank) const { return beginOf(rank + 1) - beginOf(rank); }

  Piece own(int rank, double number) const {
    return downloadPiece(copies_[0], beginOf(rank), sizeOf(rank), number);
  }
  Piece take(int from, Tag tag, std::size_t size) const {
    return {communicator_.take(from, tag, kPatienceInASum), size};
  }

  Piece sumUp(const Piece& mine) const {
    const std::size_t size = sizeOf(rankInfo_.rank);
    const auto addendOf = [&](int rank) {
      return rank == rankInfo_.rank ? mine : take(rank, Tag::Addend, size);
    };
    Piece sum = addendOf(0);
    for (int rank = 1; rank < rankInfo_.ranks; ++rank) {
      const Piece addend = addendOf(rank);
      sum.number() += addend.number();
      std::transform(sum.floats(), sum.floats() + size, addend.floats(), sum.floats(),
                     std::plus<>());
    }
    return sum;
  }

  Communicator& communicator_;
  RankInfo rankInfo_;
  std::span<const DeviceArray> copies_;
  std::size_t begin_;
  std::size_t size_;
};

}  // namespace

// Each rank passes a piece on to the next, so the time hardly grows with their number.
void broadcast(Communicator& communicator, kernels::Backend& backend, float* array,
               std::size_t size) {
  const RankInfo& rankInfo = communicator.rankInfo();
  for (std::size_t begin = 0; begin < size; begin += kPieceFloats) {
    communicator.stop().throwIfStopped();
    const std::size_t floats = std::min(kPieceFloats, size - begin);
    const Piece piece = communicator.leads()
                            ? downloadPiece({&backend, array}, begin, floats, 0)
                            : Piece(communicator.take(rankInfo.rank - 1, Tag::State), floats);
    if (rankInfo.rank + 1 < rankInfo.ranks)
      communicator.post(rankInfo.rank + 1, Tag::State, piece.buffer);
    if (!communicator.leads()) backend.upload(piece.bytes(), array + begin);
    communicator.flush();
  }
}

ReducedScalars allReduce(Communicator& communicator, std::span<const DeviceArray> copies,
                         std::size_t size, double number) {
  const std::size_t step = kPieceFloats * communicator.rankInfo().ranks;
  ReducedScalars sums;
  for (std::size_t begin = 0; begin < size; begin += step) {
    const ReducedScalars round =
        SummingRound(communicator, copies, begin, std::min(step, size - begin)).run(number);
    sums = {round.numbers, sums.squares + round.squares};
  }
  communicator.flush(kPatienceInASum);
  return sums;
}

}  // namespace fermata::trainer
