// This file computes the embedding lookup and its gradient. A warp handles `kWarpColumns` columns
// of one row, or of one segment. The host has sorted the rows by token, and split a frequent
// token's rows into several segments. A second kernel adds up the sums of those segments.
#include <stdexcept>

#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/dropout.cuh"

namespace fermata::kernels::cuda {
namespace {

LaunchShape shapeForItems(int items, int cols) {
  return {dim3(divideUp(items, kWarps), divideUp(cols, kWarpColumns))};
}
FERMATA_DEVICE int column() { return static_cast<int>(blockIdx.y) * kWarpColumns + 8 * lane(); }

/// `loadRow` and `storeRow` access this thread's columns in one row of a table.
template <class T>
FERMATA_DEVICE Vec8 loadRow(const float* table, int row, int cols) {
  return loadUpTo<T>(table + (static_cast<std::size_t>(row) * cols + column()), cols - column());
}
template <class T>
FERMATA_DEVICE void storeRow(float* table, int row, int cols, const Vec8& x) {
  storeUpTo<T>(table + (static_cast<std::size_t>(row) * cols + column()), cols - column(), x);
}

template <class T>
FERMATA_KERNEL(kThreads)
embed(Embed op) {
  const int row = rowOfWarp(), cols = op.out.cols;
  if (row >= op.out.rows || column() >= cols) return;
  const int token = op.tokens[row];
  Vec8 x = loadRow<T>(op.signals, op.positions[row], cols);
  const Vec8 word = token == kNoToken ? Vec8{} : loadRow<T>(op.table, token, cols);
#pragma unroll
  for (int i = 0; i < 8; ++i) x[i] += op.scale * word[i];
  store(Place<T>(op.out, row, column()), pack<T>(dropped<T>(op.dropout, row, column(), cols, x)));
}

template <class T>
FERMATA_DEVICE void addToTable(const EmbedBackward& op, int token, const Vec8& sum) {
  Vec8 x = loadRow<T>(op.dTable, token, op.dOut.cols);
#pragma unroll
  for (int i = 0; i < 8; ++i) x[i] += op.forward.scale * sum[i];
  storeRow<T>(op.dTable, token, op.dOut.cols, x);
}

template <class T, bool kWordDropout>
FERMATA_KERNEL(kThreads, kRagged<T> || kWordDropout ? 3 : 0)
sumSegments(EmbedBackward op, float* parts) {
  const int cols = op.dOut.cols;
  if (rowOfWarp() >= op.rows.segmentCount || column() >= cols) return;
  const Segment segment = op.rows.segments[rowOfWarp()];
  Vec8 sum;
#pragma unroll 4
  for (int i = segment.begin; i < segment.end; ++i) {
    const int row = op.rows.sortedRows[i];
    const Packed<T> dOut = load(Place<T>(op.dOut, row, column()));
    const bool absent = kWordDropout && op.forward.tokens[row] == kNoToken;
    sum += dropped<T>(op.forward.dropout, row, column(), cols, unpack(absent ? Packed<T>{} : dOut));
  }
  if (segment.part == Segment::kWhole) {
    addToTable<T>(op, segment.token, sum);
  } else {
    storeRow<T>(parts, segment.part, cols, sum);
  }
}

template <class T>
FERMATA_KERNEL(kThreads)
joinSegments(EmbedBackward op, const float* parts) {
  if (rowOfWarp() >= op.rows.joinCount || column() >= op.dOut.cols) return;
  const Segment join = op.rows.joins[rowOfWarp()];
  Vec8 sum;
#pragma unroll 8
  for (int part = join.begin; part < join.end; ++part) sum += loadRow<T>(parts, part, op.dOut.cols);
  addToTable<T>(op, join.token, sum);
}

}  // namespace

void run(Queue& queue, const Embed& op) {
  withTypeOf(op.out, [&]<class T>(T) {
    launch(queue, embed<T>, shapeForItems(op.out.rows, op.out.cols), op);
  });
}

void run(Queue& queue, const EmbedBackward& op) {
  if (op.rows.sortedRows == nullptr) throw std::logic_error("a batch for a GPU has no segments");
  const int cols = op.dOut.cols;
  auto* parts = queue.scratch().array<float>(static_cast<std::size_t>(op.rows.partCount) * cols);
  withTypeOf(op.dOut, [&]<class T>(T) {
    launch(queue, op.listsDroppedWords ? sumSegments<T, true> : sumSegments<T, false>,
           shapeForItems(op.rows.segmentCount, cols), op, parts);
    launch(queue, joinSegments<T>, shapeForItems(op.rows.joinCount, cols), op, parts);
  });
}

}  // namespace fermata::kernels::cuda
