// This file computes the sinusoids that tell the model where in its sentence a token is.

#pragma once

#include <cmath>
#include <vector>

namespace fermata::trainer {

/// Returns a row for each position. Sines fill the first half of each row and cosines the second,
/// at wavelengths from 2π to 10000 × 2π.
inline std::vector<float> positionTable(std::size_t rows, std::size_t width) {
  const std::size_t half = width / 2;
  std::vector<float> table(rows * width);
  for (std::size_t i = 0; i < half; ++i) {
    const double rate = std::pow(1e4, -static_cast<double>(i) / static_cast<double>(half - 1));
    for (std::size_t position = 0; position < rows; ++position) {
      const double angle = static_cast<double>(position) * rate;
      table[position * width + i] = static_cast<float>(std::sin(angle));
      table[position * width + half + i] = static_cast<float>(std::cos(angle));
    }
  }
  return table;
}

}  // namespace fermata::trainer
