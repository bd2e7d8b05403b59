#include "trainer/ranks/arrays.hpp"

#include <array>
#include <functional>
#include <numeric>

namespace fermata::trainer {
namespace {

constexpr std::size_t kPieceFloats = 1 << 16;  // It stays in the cache from one copy to the next.
constexpr std::chrono::seconds kPatienceInASum{1};

/// Part of an array, and a number that travels with it.
struct Piece {
  explicit Piece(std::size_t floats) : parcel(sizeof(double) + floats * sizeof(float)) {}
  Piece(Parcel received, std::size_t floats) : parcel(std::move(received)) {
    if (parcel.bytes().size() != sizeof(double) + floats * sizeof(float))
      throw std::runtime_error("the ranks' models are not of one size");
  }

  double& number() const { return *reinterpret_cast<double*>(parcel.bytes().data()); }
  std::span<std::byte> bytes() const { return parcel.bytes().subspan(sizeof(double)); }
  float* floats() const { return reinterpret_cast<float*>(bytes().data()); }

  Parcel parcel;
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
  SummingRound(Mail& mail, std::span<const DeviceArray> copies, std::size_t begin, std::size_t size)
      : mail_(mail), seat_(mail.seat()), copies_(copies), begin_(begin), size_(size) {}

  SumsOverRanks run(double number) const {
    for (int step = 1; step < seat_.ranks; ++step) {
      const int rank = (seat_.rank + step) % seat_.ranks;
      mail_.post(rank, Topic::Addend, own(rank, number).parcel);
    }
    const Piece sum = sumUp(own(seat_.rank, number));
    SumsOverRanks sums{sum.number()};
    sum.number() = squaresOf(sum.floats(), sizeOf(seat_.rank));
    mail_.postToOthers(Topic::Sum, sum.parcel);

    for (int rank = 0; rank < seat_.ranks; ++rank) {
      const Piece piece = rank == seat_.rank ? sum : take(rank, Topic::Sum, sizeOf(rank));
      sums.squares += piece.number();
      for (const auto& [backend, data] : copies_)
        backend->upload(piece.bytes(), data + beginOf(rank));
    }
    return sums;
  }

 private:
  std::size_t beginOf(int rank) const { return begin_ + size_ * rank / seat_.ranks; }
  std::size_t sizeOf(int rank) const { return beginOf(rank + 1) - beginOf(rank); }

  Piece own(int rank, double number) const {
    return downloadPiece(copies_[0], beginOf(rank), sizeOf(rank), number);
  }
  Piece take(int from, Topic topic, std::size_t size) const {
    return {mail_.take(from, topic, kPatienceInASum), size};
  }

  Piece sumUp(const Piece& mine) const {
    const std::size_t size = sizeOf(seat_.rank);
    const auto addendOf = [&](int rank) {
      return rank == seat_.rank ? mine : take(rank, Topic::Addend, size);
    };
    Piece sum = addendOf(0);
    for (int rank = 1; rank < seat_.ranks; ++rank) {
      const Piece addend = addendOf(rank);
      sum.number() += addend.number();
      std::transform(sum.floats(), sum.floats() + size, addend.floats(), sum.floats(),
                     std::plus<>());
    }
    return sum;
  }

  Mail& mail_;
  Seat seat_;
  std::span<const DeviceArray> copies_;
  std::size_t begin_;
  std::size_t size_;
};

}  // namespace

// Each rank passes a piece on to the next, so the time hardly grows with their number.
void spreadOverRanks(Mail& mail, kernels::Backend& backend, float* array, std::size_t size) {
  const Seat& seat = mail.seat();
  for (std::size_t begin = 0; begin < size; begin += kPieceFloats) {
    mail.stop().throwIfStopped();
    const std::size_t floats = std::min(kPieceFloats, size - begin);
    const Piece piece = mail.leads() ? downloadPiece({&backend, array}, begin, floats, 0)
                                     : Piece(mail.take(seat.rank - 1, Topic::State), floats);
    if (seat.rank + 1 < seat.ranks) mail.post(seat.rank + 1, Topic::State, piece.parcel);
    if (!mail.leads()) backend.upload(piece.bytes(), array + begin);
    mail.flush();
  }
}

SumsOverRanks sumOverRanks(Mail& mail, std::span<const DeviceArray> copies, std::size_t size,
                           double number) {
  const std::size_t step = kPieceFloats * mail.seat().ranks;
  SumsOverRanks sums;
  for (std::size_t begin = 0; begin < size; begin += step) {
    const SumsOverRanks round =
        SummingRound(mail, copies, begin, std::min(step, size - begin)).run(number);
    sums = {round.numbers, sums.squares + round.squares};
  }
  mail.flush(kPatienceInASum);
  return sums;
}

}  // namespace fermata::trainer
