// This file emulates the PTX instructions ldmatrix and mma, for a whole warp at once. It needs no
// emulated device, so a test can compare it with a real GPU.

#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace fermata::emulation {

inline constexpr int kWarpSize = 32;

/// Each lane's operands and results.
template <class Lane>
using Warp = std::span<Lane* const, kWarpSize>;

/// The operands of ldmatrix.m8n8.x4.b16.
struct LoadMatrix {
  const std::uint16_t* row;
  bool transposed;
  std::array<std::uint32_t, 4> result{};
};
void execute(Warp<LoadMatrix> lanes);

/// The operands of mma.m16n8k16.row.col.f32.bf16.bf16.f32. The emulation adds in float32, in order.
/// A real GPU uses its own order and precision.
struct MultiplyAdd {
  std::array<std::uint32_t, 4> a;
  std::array<std::uint32_t, 2> b;
  std::array<float, 4> sums;
};
void execute(Warp<MultiplyAdd> lanes);

}  // namespace fermata::emulation
