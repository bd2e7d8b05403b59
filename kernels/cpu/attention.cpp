#include <algorithm>

#include "kernels/cpu/blas.hpp"
#include "kernels/cpu/dropout.hpp"
#include "kernels/cpu/run.hpp"
#include "kernels/cpu/softmax.hpp"
#include "kernels/head.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void softmax(const Head& head, float* scores) {
  for (int query = 0; query < head.queries; ++query, scores += head.keys) {
    const int visible = head.causal ? query + 1 : head.keys;
    const float share = 1 / exponentiate(scores, visible).total;
#pragma omp simd
    for (int key = 0; key < visible; ++key) scores[key] *= share;
    std::fill(scores + visible, scores + head.keys, 0.0F);
  }
}

/// dScore = p × (dp − Σ p × dp). A hidden key has p = 0, and so gets no gradient.
FERMATA_VECTORISED void softmaxBackward(const Head& head, const float* weights, float* gradient) {
  const int keys = head.keys;
  for (int query = 0; query < head.queries; ++query, weights += keys, gradient += keys) {
    const float expected = dot(weights, gradient, keys);
#pragma omp simd
    for (int key = 0; key < keys; ++key) gradient[key] = weights[key] * (gradient[key] - expected);
  }
}

void forward(const Attend& op, const Head& h) {
  if (h.queries == 0) return;  // A search has finished this sentence.
  const int stride = op.q.cols;
  float* weights = op.weights + h.firstPair;
  float* kept = op.scratch + h.firstPair;
  gemm(h.queries, h.keys, h.width, h.scale, {h.queryRows(op.q), stride},
       {h.keyRows(op.k), stride, true}, 0, weights, h.keys);
  softmax(h, weights);
  applyDropout(op.dropout, h.firstPair, h.pairs(), weights, kept);
  gemm(h.queries, h.width, h.keys, 1, {kept, h.keys}, {h.keyRows(op.v), stride}, 0,
       h.queryRows(op.out), stride);
}

void backward(const AttendBackward& op, const Head& h) {
  const Attend& f = op.forward;
  const int stride = f.q.cols;
  const float* weights = f.weights + h.firstPair;
  const Operand dOut{h.queryRows(op.dOut), stride};
  float* work = f.scratch + h.firstPair;

  // dV = keptᵀ × dOut
  applyDropout(f.dropout, h.firstPair, h.pairs(), weights, work);
  gemm(h.keys, h.width, h.queries, 1, {work, h.keys, true}, dOut, 0, h.keyRows(op.dV), stride);

  // dKept = dOut × vᵀ, then back through dropout and softmax to the scores.
  gemm(h.queries, h.keys, h.width, 1, dOut, {h.keyRows(f.v), stride, true}, 0, work, h.keys);
  applyDropout(f.dropout, h.firstPair, h.pairs(), work, work);
  softmaxBackward(h, weights, work);

  // dQ = dScores × k, and dK = dScoresᵀ × q.
  gemm(h.queries, h.width, h.keys, h.scale, {work, h.keys}, {h.keyRows(f.k), stride}, 0,
       h.queryRows(op.dQ), stride);
  gemm(h.keys, h.width, h.queries, h.scale, {work, h.keys, true}, {h.queryRows(f.q), stride}, 0,
       h.keyRows(op.dK), stride);
}

}  // namespace

void run(Team& team, const Attend& op) {
  team.forPieces(op.pairing.sentences * op.heads, 1,
                 [&](int index, int /*end*/) { forward(op, Head(op, index)); });
}

void run(Team& team, const AttendBackward& op) {
  team.forPieces(op.forward.pairing.sentences * op.forward.heads, 1,
                 [&](int index, int /*end*/) { backward(op, Head(op.forward, index)); });
}

}  // namespace fermata::kernels::cpu
