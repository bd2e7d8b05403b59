// This file holds the maths of one column of an SSRU at one position, which all back ends share.

#pragma once

#include "kernels/element.hpp"

namespace fermata::kernels {

FERMATA_ELEMENT float nextCell(float before, float x, float gate) {
  return gate * before + (1 - gate) * x;
}

struct CellGradient {
  float x, f;
  float before;  ///< The gradient that goes on to the position before.
};

/// `dCell` is the gradient from the output and from the next position together.
FERMATA_ELEMENT CellGradient cellGradient(float dCell, float before, float x, float gate) {
  return {dCell * (1 - gate), dCell * (before - x) * gate * (1 - gate), dCell * gate};
}

/// The rows of one sentence of an `Ssru`.
struct SsruRows {
  FERMATA_ELEMENT SsruRows(const Ssru& op, int sentence)
      : begin(op.starts != nullptr ? op.starts[sentence] : sentence),
        end(op.starts != nullptr ? op.starts[sentence + 1] : sentence + 1) {
    if (op.length > 1)
      before = op.past.row(op.history[(sentence + std::size_t{1}) * op.length - 2]);
  }

  int begin, end;
  const float* before = nullptr;  ///< The cells before the first row, or null if they are 0.
};

}  // namespace fermata::kernels
