#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "fermata/stop.hpp"

namespace fermata::kernels::cpu {

/// The threads of one back end. No two pieces of work write to the same place, and shapes alone fix
/// the order of each sum, so the bits don't depend on which thread takes which.
class ThreadPool {
 public:
  /// About as many elements as make a piece worth handing to another thread.
  static constexpr std::size_t kPieceElements = 1 << 12;

  enum class OnStop { Abandon, Finish };

  ThreadPool(int threads, StopToken stop);
  ~ThreadPool();

  const StopToken& stop() const { return stop_; }
  int threads() const { return threads_; }
  /// Within a piece: a number below `threads()` that no other running piece of the team has.
  static int thread();

  /// Room for partial results, until the next call. Not within a piece.
  float* scratch(std::size_t size);

  /// Calls `body(begin, end)` for each piece of `step` in [0, size). To abandon is to skip the
  /// pieces not yet started and throw `Stopped`.
  template <class Index, class Body>
  void forPieces(Index size, Index step, const Body& body, OnStop onStop = OnStop::Abandon) {
    const auto onePiece = [&](std::size_t piece) {
      const Index begin = static_cast<Index>(piece) * step;
      body(begin, begin + std::min(step, size - begin));
    };
    const auto call = [](const void* context, std::size_t piece) {
      (*static_cast<const decltype(onePiece)*>(context))(piece);
    };
    runPieces((static_cast<std::size_t>(size) + step - 1) / step, call, &onePiece, onStop);
  }

  /// `forPieces` over the elements of an array.
  template <class Body>
  void forElements(std::size_t size, const Body& body, OnStop onStop = OnStop::Abandon) {
    forPieces(size, kPieceElements, body, onStop);
  }

  /// `forPieces` over the rows of a matrix.
  template <class Body>
  void forRowRanges(int rows, int cols, const Body& body) {
    forPieces(rows, std::max(1, static_cast<int>(kPieceElements) / cols), body);
  }

  /// Calls `body(row)` for each row of a matrix.
  template <class Body>
  void forRows(int rows, int cols, const Body& body) {
    forRowRanges(rows, cols, [&](int begin, int end) {
      for (int row = begin; row < end; ++row) body(row);
    });
  }

  /// `forPieces` over the columns of a matrix, for sums down its rows.
  template <class Body>
  void forColumns(int cols, const Body& body) {
    forPieces(cols, 512, body);
  }

 private:
  // A plain function pointer keeps oneTBB's headers out of the kernels, and allocates nothing.
  using Call = void (*)(const void* context, std::size_t piece);
  void runPieces(std::size_t pieces, Call call, const void* context, OnStop onStop);

  struct Arena;
  std::unique_ptr<Arena> arena_;
  int threads_;
  StopToken stop_;
  std::vector<float> scratch_;
};

}  // namespace fermata::kernels::cpu
