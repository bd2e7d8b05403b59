// This file declares the parallel loops that CPU kernels use. They check the stop flag as they go.

#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "fermata/stop.hpp"

namespace fermata::kernels::cpu {

/// The threads of one back end. A loop is split into pieces of work. No two pieces write to the
/// same place, and the order of each sum depends only on shapes, so the bits don't depend on which
/// thread runs which piece.
class ThreadPool {
 public:
  /// A piece needs about this many elements to be worth handing to another thread.
  static constexpr std::size_t kPieceElements = 1 << 12;

  enum class OnStop { Abandon, Finish };

  ThreadPool(int threads, StopToken stop);
  ~ThreadPool();

  const StopToken& stop() const { return stop_; }
  int threads() const { return threads_; }
  /// Call this inside a piece. It returns a number below `threads()` that no other running piece of
  /// this pool has.
  static int thread();

  /// Returns memory for partial results, valid until the next call. Don't call it inside a piece.
  float* scratch(std::size_t size);

  /// Splits [0, size) into pieces of length `step`, and calls `body(begin, end)` for each. After a
  /// stop, `OnStop::Abandon` skips the pieces that haven't started, and throws `Stopped`.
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

  /// Runs `forPieces` over the elements of an array.
  template <class Body>
  void forElements(std::size_t size, const Body& body) {
    forPieces(size, kPieceElements, body);
  }

  /// Runs `forPieces` over the rows of a matrix.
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

  /// Runs `forPieces` over the columns of a matrix, for column sums.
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
