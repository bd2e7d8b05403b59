// This file holds the maths of guided alignment for one query, which all back ends share.

#pragma once

#include "kernels/element.hpp"
#include "kernels/head.hpp"

namespace fermata::kernels {

/// Returns where the weights of a sentence's first head are in the output of `op`.
FERMATA_ELEMENT float* weightsOfSentence(const HeadWeights& op, int sentence) {
  return op.out + op.attend.offsets.pairStarts[sentence];
}

/// Replaces the products of one query with each key by their softmax.
FERMATA_ELEMENT void softmaxOfQuery(const Head& head, float* x) {
  float largest = x[0];
  for (int key = 1; key < head.keys; ++key) largest = x[key] > largest ? x[key] : largest;
  float total = 0;
  for (int key = 0; key < head.keys; ++key)
    total += x[key] = exponential(head.scale * (x[key] - largest));
  for (int key = 0; key < head.keys; ++key) x[key] /= total;
}

/// Writes a query's loss, and replaces its weights `p` by the gradient of its products.
FERMATA_ELEMENT void alignQuery(const AlignmentLoss& op, const Head& head, int query, float* p) {
  const int row = head.firstQuery + query;
  const std::int32_t* keys = op.links.keys + op.links.starts[row];
  const int links = op.links.starts[row + 1] - op.links.starts[row];
  const float each = links > 0 ? op.weight / static_cast<float>(links) : 0.0F;
  float loss = 0;
  float expected = 0;  // −Σ p × dLoss/dp
  for (int i = 0; i < links; ++i) {
    const float padded = p[keys[i]] + AlignmentLoss::kLogEpsilon;
    loss -= each * std::log(padded);
    expected += each * p[keys[i]] / padded;
  }
  op.losses[row] = loss;
  for (int key = 0; key < head.keys; ++key) {
    float slope = expected;
    for (int i = 0; i < links; ++i) {
      if (keys[i] == key) slope -= each / (p[key] + AlignmentLoss::kLogEpsilon);
    }
    p[key] *= head.scale * slope;
  }
}

}  // namespace fermata::kernels
