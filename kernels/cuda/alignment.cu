// This file computes the weights of one attention head, and the loss of guided alignment. A block
// takes a sentence. It is a single head of a single layer, so the kernels are kept plain.

#include "kernels/alignment_row.hpp"
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/eight.cuh"

namespace fermata::kernels::cuda {
namespace {

FERMATA_DEVICE int sentenceOfBlock() { return static_cast<int>(blockIdx.x); }
FERMATA_DEVICE Head firstHeadOfBlock(const Attend& op) {
  return {op, sentenceOfBlock() * op.heads};
}

template <class T>
FERMATA_KERNEL(kThreads)
productsOfHead(HeadWeights op) {
  const Head head = firstHeadOfBlock(op.attend);
  float* products = weightsOfSentence(op, sentenceOfBlock());
  for (int pair = thread(); pair < head.queries * head.keys; pair += kThreads) {
    const T* q = op.attend.q.at<T>(head.firstQuery + pair / head.keys, 0);
    const T* k = op.attend.k.at<T>(head.firstKey + pair % head.keys, 0);
    float product = 0;
    for (int first = 0; first < head.width; first += 8) {
      const Vec8 a = unpack(loadUpTo<T>(q + first, head.width - first));
      const Vec8 b = unpack(loadUpTo<T>(k + first, head.width - first));
      for (int i = 0; i < 8; ++i) product += a[i] * b[i];
    }
    products[pair] = product;
  }
}

FERMATA_KERNEL(kLanes) softmaxOfHead(HeadWeights op) {
  const Head head = firstHeadOfBlock(op.attend);
  float* products = weightsOfSentence(op, sentenceOfBlock());
  for (int query = thread(); query < head.queries; query += kLanes)
    softmaxOfQuery(head, products + query * head.keys);
}

FERMATA_KERNEL(kLanes) alignQueries(AlignmentLoss op) {
  const Head head = firstHeadOfBlock(op.forward.attend);
  float* weights = weightsOfSentence(op.forward, sentenceOfBlock());
  for (int query = thread(); query < head.queries; query += kLanes)
    alignQuery(op, head, query, weights + query * head.keys);
}

template <class T>
FERMATA_KERNEL(kThreads)
addAlignmentGradients(AlignmentLoss op) {
  const Attend& attend = op.forward.attend;
  const Head head = firstHeadOfBlock(attend);
  const float* slopes = weightsOfSentence(op.forward, sentenceOfBlock());
  const auto addTo = [](T* place, float term) { narrow(place, widen(*place) + term); };
  for (int item = thread(); item < head.queries * head.width; item += kThreads) {
    const int query = item / head.width;
    const int col = item % head.width;
    float sum = 0;
    for (int key = 0; key < head.keys; ++key)
      sum += slopes[query * head.keys + key] * widen(*attend.k.at<T>(head.firstKey + key, col));
    op.addedToDQ.row(head.firstQuery + query)[col] = sum;
    addTo(op.dQ.at<T>(head.firstQuery + query, col), sum);
  }
  for (int item = thread(); item < head.keys * head.width; item += kThreads) {
    const int key = item / head.width;
    const int col = item % head.width;
    float sum = 0;
    for (int query = 0; query < head.queries; ++query)
      sum += slopes[query * head.keys + key] * widen(*attend.q.at<T>(head.firstQuery + query, col));
    addTo(op.dK.at<T>(head.firstKey + key, col), sum);
  }
}

}  // namespace

void run(Queue& queue, const HeadWeights& op) {
  const dim3 sentences(op.attend.offsets.sentences);
  withTypeOf(op.attend.q, [&]<class T>(T) { launch(queue, productsOfHead<T>, {sentences}, op); });
  launch(queue, softmaxOfHead, {sentences, kLanes}, op);
}

void run(Queue& queue, const AlignmentLoss& op) {
  const dim3 sentences(op.forward.attend.offsets.sentences);
  launch(queue, alignQueries, {sentences, kLanes}, op);
  withTypeOf(op.dQ, [&]<class T>(T) { launch(queue, addAlignmentGradients<T>, {sentences}, op); });
}

}  // namespace fermata::kernels::cuda
