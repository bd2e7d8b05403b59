// This file locates one attention head's data in the packed matrices, for float32 attention.

#pragma once

#include <cmath>

#include "kernels/operations.hpp"

namespace fermata::kernels {

/// One head of one sentence, which is the unit of work in attention.
struct Head {
  FERMATA_ELEMENT Head(const Attend& op, int index)
      : width(op.q.cols / op.heads), causal(op.offsets.causal) {
    const int sentence = index / op.heads;
    const int head = index % op.heads;
    firstQuery = op.offsets.queryStarts[sentence];
    firstKey = op.offsets.keyStarts[sentence];
    queries = op.offsets.queryStarts[sentence + 1] - firstQuery;
    keys = op.offsets.keyStarts[sentence + 1] - firstKey;
    firstColumn = head * width;
    firstPair =
        static_cast<std::size_t>(op.offsets.pairStarts[sentence]) * op.heads + head * pairs();
  }

  FERMATA_ELEMENT std::size_t pairs() const { return static_cast<std::size_t>(queries) * keys; }

  FERMATA_ELEMENT float* queryRows(const Matrix& matrix) const {
    return matrix.row(firstQuery) + firstColumn;
  }
  FERMATA_ELEMENT float* keyRows(const Matrix& matrix) const {
    return matrix.row(firstKey) + firstColumn;
  }

  int width;
  float scale = 1 / std::sqrt(static_cast<float>(width));
  bool causal;
  int firstQuery, firstKey, queries, keys, firstColumn;
  std::size_t firstPair;
};

}  // namespace fermata::kernels
