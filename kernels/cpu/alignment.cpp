// This file computes the weights of one attention head, and the loss of guided alignment. A thread
// takes a whole sentence.

#include <algorithm>

#include "kernels/alignment_row.hpp"
#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/simd.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void weighSentence(const HeadWeights& op, int sentence) {
  const Attend& attend = op.attend;
  const Head head(attend, sentence * attend.heads);
  float* p = weightsOfSentence(op, sentence);
  for (int query = 0; query < head.queries; ++query, p += head.keys) {
    const float* q = attend.q.row(head.firstQuery + query);
    for (int key = 0; key < head.keys; ++key)
      p[key] = dot(q, attend.k.row(head.firstKey + key), head.width);
    softmaxOfQuery(head, p);
  }
}

FERMATA_VECTORISED void alignSentence(const AlignmentLoss& op, int sentence) {
  const Attend& attend = op.forward.attend;
  const Head head(attend, sentence * attend.heads);
  float* slopes = weightsOfSentence(op.forward, sentence);
  for (int query = 0; query < head.queries; ++query, slopes += head.keys) {
    alignQuery(op, head, query, slopes);
    const int row = head.firstQuery + query;
    const float* q = attend.q.row(row);
    float* added = op.addedToDQ.row(row);
    std::fill_n(added, head.width, 0.0F);
    for (int key = 0; key < head.keys; ++key) {
      const float* k = attend.k.row(head.firstKey + key);
      float* dK = op.dK.row(head.firstKey + key);
      const float slope = slopes[key];
      for (int c = 0; c < head.width; ++c) added[c] += slope * k[c];
      for (int c = 0; c < head.width; ++c) dK[c] += slope * q[c];
    }
    for (int c = 0; c < head.width; ++c) op.dQ.row(row)[c] += added[c];
  }
}

}  // namespace

void run(ThreadPool& pool, const HeadWeights& op) {
  pool.forPieces(op.attend.offsets.sentences, 1, [&](int i, int /*end*/) { weighSentence(op, i); });
}

void run(ThreadPool& pool, const AlignmentLoss& op) {
  pool.forPieces(op.forward.attend.offsets.sentences, 1,
                 [&](int i, int /*end*/) { alignSentence(op, i); });
}

}  // namespace fermata::kernels::cpu
