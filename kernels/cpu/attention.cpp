// This file computes scaled dot-product attention and its gradients. One thread handles a whole
// head of one sentence, with small matrix products.

#include <algorithm>

#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/dropout_mask.hpp"
#include "kernels/cpu/softmax.hpp"
#include "kernels/head.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void softmax(const Head& head, float* scores) {
  const float scale = head.scale;
#pragma omp simd
  for (std::size_t i = 0; i < head.pairs(); ++i) scores[i] *= scale;
  for (int query = 0; query < head.queries; ++query, scores += head.keys) {
    const int visible = head.causal ? query + 1 : head.keys;
    const float share = 1 / exponentiate(scores, visible).total;
#pragma omp simd
    for (int key = 0; key < visible; ++key) scores[key] *= share;
    std::fill(scores + visible, scores + head.keys, 0.0F);
  }
}

/// Computes dScore = scale × p × (dp − Σ p × dp). A masked key has p = 0, so it gets no gradient.
FERMATA_VECTORISED void softmaxBackward(const Head& head, const float* weights, float* gradient) {
  const int keys = head.keys;
  const float scale = head.scale;
  for (int query = 0; query < head.queries; ++query, weights += keys, gradient += keys) {
    const float expected = dot(weights, gradient, keys);
#pragma omp simd
    for (int key = 0; key < keys; ++key) {
      gradient[key] = scale * weights[key] * (gradient[key] - expected);
    }
  }
}

void forward(Multiplier& multiplier, const Attend& op, const Head& h) {
  if (h.queries == 0) return;  // Beam search has finished this sentence.
  float* weights = op.weights + h.firstPair;
  float* kept = op.dropout.active() ? op.scratch + h.firstPair : weights;
  multiplier.multiply({{h.queries, h.keys, h.width},
                       {h.queryRows(op.q), op.q.stride},
                       {h.keyRows(op.k), op.k.stride, true},
                       weights,
                       h.keys});
  softmax(h, weights);
  applyDropout(op.dropout, h.firstPair, h.pairs(), weights, kept);
  multiplier.multiply({{h.queries, h.width, h.keys},
                       {kept, h.keys},
                       {h.keyRows(op.v), op.v.stride},
                       h.queryRows(op.out),
                       op.out.stride});
}

void backward(Multiplier& multiplier, const AttendBackward& op, const Head& h) {
  const Attend& f = op.forward;
  const float* weights = f.weights + h.firstPair;
  const Operand dOut{h.queryRows(op.dOut), op.dOut.stride};
  float* work = f.scratch + h.firstPair;
  const Extent forKeys{h.keys, h.width, h.queries};

  // dV = keptᵀ × dOut
  applyDropout(f.dropout, h.firstPair, h.pairs(), weights, work);
  multiplier.multiply({forKeys, {work, h.keys, true}, dOut, h.keyRows(op.dV), op.dV.stride});

  // dKept = dOut × vᵀ, then back through dropout and softmax to the scores.
  multiplier.multiply(
      {{h.queries, h.keys, h.width}, dOut, {h.keyRows(f.v), f.v.stride, true}, work, h.keys});
  applyDropout(f.dropout, h.firstPair, h.pairs(), work, work);
  softmaxBackward(h, weights, work);

  // dQ = dScores × k, and dK = dScoresᵀ × q.
  multiplier.multiply({{h.queries, h.width, h.keys},
                       {work, h.keys},
                       {h.keyRows(f.k), f.k.stride},
                       h.queryRows(op.dQ),
                       op.dQ.stride});
  multiplier.multiply({forKeys,
                       {work, h.keys, true},
                       {h.queryRows(f.q), f.q.stride},
                       h.keyRows(op.dK),
                       op.dK.stride});
}

/// Calls `body` for each head of each sentence. A thread takes a whole sentence, whose rows are
/// adjacent in memory, unless there are too few sentences to keep all threads busy.
template <class Body>
void forHeads(ThreadPool& pool, const Attend& op, const Body& body) {
  const int step = op.offsets.sentences >= 4 * pool.threads() ? op.heads : 1;
  pool.forPieces(op.offsets.sentences * op.heads, step, [&](int begin, int end) {
    for (int i = begin; i < end && !pool.stop().stopRequested(); ++i) body(Head(op, i));
  });
}

}  // namespace

void run(ThreadPool& pool, Multipliers& multipliers, const Attend& op) {
  forHeads(pool, op,
           [&](const Head& head) { forward(multipliers[ThreadPool::thread()], op, head); });
}

void run(ThreadPool& pool, Multipliers& multipliers, const AttendBackward& op) {
  forHeads(pool, op.forward,
           [&](const Head& head) { backward(multipliers[ThreadPool::thread()], op, head); });
  run(pool, AddRows{op.dQ, op.dBiasQ});
  run(pool, AddRows{op.dK, op.dBiasK});
  run(pool, AddRows{op.dV, op.dBiasV});
}

}  // namespace fermata::kernels::cpu
