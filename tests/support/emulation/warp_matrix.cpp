#include "support/emulation/warp_matrix.hpp"

#include "support/emulation/bfloat16.hpp"

namespace fermata::emulation {

void execute(Warp<LoadMatrix> lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int quarter = 0; quarter < 4; ++quarter) {
      const auto element = [&](int row, int col) -> std::uint32_t {
        return lanes[lane]->transposed ? lanes[8 * quarter + col]->row[row]
                                       : lanes[8 * quarter + row]->row[col];
      };
      const int col = 2 * (lane % 4);
      lanes[lane]->result[quarter] = element(lane / 4, col) | element(lane / 4, col + 1) << 16;
    }
  }
}

void execute(Warp<MultiplyAdd> lanes) {
  std::array<std::array<float, 16>, 16> a;
  std::array<std::array<float, 8>, 16> b;
  std::array<std::array<float, 8>, 16> c;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int quad = lane / 4;
    for (int half = 0; half < 2; ++half) {
      const int inQuad = 2 * (lane % 4) + half;
      const auto halfOf = [&](std::uint32_t pair) { return fromBfloat16(pair >> 16 * half); };
      for (int p = 0; p < 4; ++p)
        a[quad + 8 * (p % 2)][inQuad + 8 * (p / 2)] = halfOf(lanes[lane]->a[p]);
      for (int p = 0; p < 2; ++p) {
        b[inQuad + 8 * p][quad] = halfOf(lanes[lane]->b[p]);
        c[quad + 8 * p][inQuad] = lanes[lane]->sums[2 * p + half];
      }
    }
  }
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 16; ++k) {
      for (int col = 0; col < 8; ++col) c[row][col] += a[row][k] * b[k][col];
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i)
      lanes[lane]->sums[i] = c[lane / 4 + 8 * (i / 2)][2 * (lane % 4) + i % 2];
  }
}

}  // namespace fermata::emulation
