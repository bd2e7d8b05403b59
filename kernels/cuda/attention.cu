// This file computes attention and its gradients in float32. A block handles one head of one
// sentence, and takes one band of its queries or keys at a time through all the steps. There is no
// limit on a sentence's length or a head's width.
#include <algorithm>
#include <cfloat>

#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/tiles.cuh"
#include "kernels/element.hpp"
#include "kernels/head.hpp"

namespace fermata::kernels::cuda {
namespace {

struct BlockHead : Head {
  FERMATA_DEVICE explicit BlockHead(const Attend& op) : Head(op, static_cast<int>(blockIdx.x)) {}

  FERMATA_DEVICE MatrixView byQuery(const Matrix& matrix) const {
    return {queryRows(matrix), matrix.stride};
  }
  FERMATA_DEVICE MatrixView byKey(const Matrix& matrix) const {
    return {keyRows(matrix), matrix.stride};
  }
  FERMATA_DEVICE MatrixView byPair(float* all) const { return {all + firstPair, keys}; }

  FERMATA_DEVICE float kept(const Dropout& dropout, int query, int key) const {
    if (!dropout.active()) return 1;
    return dropout.factorAt(firstPair + static_cast<std::size_t>(query) * keys + key);
  }
};

/// The host doesn't know the sentence lengths, so the grid is sized for their mean, and blocks loop
/// over any further bands.
LaunchShape shapeForHeads(const Attend& op, const Matrix& rows) {
  const int sentences = op.offsets.sentences;
  const unsigned bands = divideUp(rows.rows, std::size_t{kBand} * std::max(sentences, 1));
  return {dim3(sentences * op.heads, std::min<unsigned>(bands, kMaxGridYZ))};
}

template <class Body>
FERMATA_DEVICE void forBands(int rows, Body body) {
  const int stride = static_cast<int>(gridDim.y) * kBand;
  for (int first = static_cast<int>(blockIdx.y) * kBand; first < rows; first += stride) {
    body(Range{first, rows});
  }
}

/// Sums the gradient rows that this block has written, as its part of the bias's gradient.
FERMATA_DEVICE void sumBands(const Attend& op, const BlockHead& h, MatrixView gradient, int rows,
                             const PartialSums& sums) {
  float* part = sums.part(static_cast<int>(blockIdx.x / op.heads * gridDim.y + blockIdx.y));
  for (int col = thread(); col < h.width; col += kThreads) {
    float sum = 0;
    forBands(rows, [&](Range band) {
      const int end = least(band.end, band.first + kBand);
      for (int row = band.first; row < end; ++row) sum += gradient(row, col);
    });
    part[h.firstColumn + col] = sum;
  }
}

/// Turns a row of scores into weights, and writes the weights after dropout to `scratch`.
FERMATA_DEVICE void softmax(const Attend& op, const BlockHead& h, int query) {
  float* x = &h.byPair(op.weights)(query, 0);
  const int visible = h.causal ? query + 1 : h.keys;
  float largest = -FLT_MAX;
  for (int key = lane(); key < visible; key += kLanes) largest = fmaxf(largest, x[key]);
  largest = warpReduce(largest, Max{});
  const auto power = [&](int key) { return exponential(x[key] - largest); };
  const float share = 1 / sumByWarp(visible, power);
  for (int key = lane(); key < h.keys; key += kLanes) {
    const float weight = key < visible ? power(key) * share : 0;
    x[key] = weight;
    h.byPair(op.scratch)(query, key) = weight * h.kept(op.dropout, query, key);
  }
}

/// Takes a row of `scratch` back through dropout and softmax: dScore = p × (dp − Σ p × dp).
FERMATA_DEVICE void softmaxBackward(const Attend& op, const BlockHead& h, int query) {
  const float* p = &h.byPair(op.weights)(query, 0);
  float* gradient = &h.byPair(op.scratch)(query, 0);
  const float expected = sumByWarp(h.keys, [&](int key) {
    gradient[key] *= h.kept(op.dropout, query, key);
    return p[key] * gradient[key];
  });
  for (int key = lane(); key < h.keys; key += kLanes) {
    gradient[key] = p[key] * (gradient[key] - expected);
  }
}

FERMATA_KERNEL(kThreads, 3) attendInBands(Attend op) {
  FERMATA_SHARED(tiles, Tiles);
  const BlockHead h(op);
  forBands(h.queries, [&](Range band) {
    multiply<Transpose::B>(tiles, band, h.keys, h.width, h.scale, h.byQuery(op.q), h.byKey(op.k),
                           h.byPair(op.weights));
    forRowsOfWarp(band, [&](int query) { softmax(op, h, query); });
    multiply<Transpose::Neither>(tiles, band, h.width, h.keys, 1, h.byPair(op.scratch),
                                 h.byKey(op.v), h.byQuery(op.out));
  });
}

/// Computes dKept = dOut × vᵀ, then dScores, which stays in `scratch`, then dQ = dScores × k.
FERMATA_KERNEL(kThreads, 3) queryGradients(AttendBackward op, PartialSums dBiasQ) {
  FERMATA_SHARED(tiles, Tiles);
  const Attend& f = op.forward;
  const BlockHead h(f);
  forBands(h.queries, [&](Range band) {
    multiply<Transpose::B>(tiles, band, h.keys, h.width, 1, h.byQuery(op.dOut), h.byKey(f.v),
                           h.byPair(f.scratch));
    forRowsOfWarp(band, [&](int query) { softmaxBackward(f, h, query); });
    multiply<Transpose::Neither>(tiles, band, h.width, h.keys, h.scale, h.byPair(f.scratch),
                                 h.byKey(f.k), h.byQuery(op.dQ));
  });
  __syncthreads();
  sumBands(f, h, h.byQuery(op.dQ), h.queries, dBiasQ);
}

/// Computes dK = dScoresᵀ × q and dV = keptᵀ × dOut. Both sum over all queries, so they need this
/// second kernel.
FERMATA_KERNEL(kThreads, 3)
keyGradients(AttendBackward op, PartialSums dBiasK, PartialSums dBiasV) {
  FERMATA_SHARED(tiles, Tiles);
  const Attend& f = op.forward;
  const BlockHead h(f);
  forBands(h.keys, [&](Range band) {
    const MatrixView work = h.byPair(f.scratch);
    multiply<Transpose::A>(tiles, band, h.width, h.queries, h.scale, work, h.byQuery(f.q),
                           h.byKey(op.dK));
    // The band's columns of dScores are no longer needed, so reuse them for the kept weights.
    const int key = band.first + lane();
    for (int query = warp(); query < h.queries && key < h.keys; query += kWarps) {
      work(query, key) = h.byPair(f.weights)(query, key) * h.kept(f.dropout, query, key);
    }
    multiply<Transpose::A>(tiles, band, h.width, h.queries, 1, work, h.byQuery(op.dOut),
                           h.byKey(op.dV));
  });
  __syncthreads();
  sumBands(f, h, h.byKey(op.dK), h.keys, dBiasK);
  sumBands(f, h, h.byKey(op.dV), h.keys, dBiasV);
}

}  // namespace

void run(Queue& queue, const Attend& op) {
  if (op.q.type == Type::Bfloat16) return runFlash(queue, op);
  launch(queue, attendInBands, shapeForHeads(op, op.q), op);
}

void run(Queue& queue, const AttendBackward& op) {
  const Attend& forward = op.forward;
  if (forward.q.type == Type::Bfloat16) return runFlash(queue, op);
  const LaunchShape byQuery = shapeForHeads(forward, forward.q);
  const LaunchShape byKey = shapeForHeads(forward, forward.k);
  const auto sumsFor = [&](const LaunchShape& shape, float* target) {
    return newPartials(queue, forward.offsets.sentences * shape.grid.y, forward.q.cols, target);
  };
  const PartialSums dBiasQ = sumsFor(byQuery, op.dBiasQ);
  const PartialSums dBiasK = sumsFor(byKey, op.dBiasK);
  const PartialSums dBiasV = sumsFor(byKey, op.dBiasV);
  launch(queue, queryGradients, byQuery, op, dBiasQ);
  launch(queue, keyGradients, byKey, op, dBiasK, dBiasV);
  deferSums(queue, {dBiasQ, dBiasK, dBiasV});
}

}  // namespace fermata::kernels::cuda
