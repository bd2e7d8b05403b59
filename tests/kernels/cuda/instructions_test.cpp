// On a GPU, this test compares the PTX instructions with their emulation. On both, it compares them
// with a plain matrix product.
#include "kernels/cuda/gpu.hpp"
#include "kernels/cuda/instructions_probe.hpp"
#include "kernels/kernel_fixture.hpp"
#include "support/emulation/warp_matrix.hpp"

namespace fermata::kernels::cuda {
namespace {

using emulation::kWarpSize;

template <class Instruction>
void emulate(std::array<Instruction, kWarpSize>& lanes) {
  std::array<Instruction*, kWarpSize> pointers;
  for (int lane = 0; lane < kWarpSize; ++lane) pointers[lane] = &lanes[lane];
  execute(emulation::Warp<Instruction>(pointers));
}

class Instructions : public kernels::Device {
 protected:
  static void expectAsEmulated(const std::uint16_t* squares, const ProbedLane* given,
                               const ProbedLane* found) {
    std::array<emulation::LoadMatrix, kWarpSize> a;
    std::array<emulation::LoadMatrix, kWarpSize> b;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      a[lane] = {squares + lane % 16 * 16 + lane / 16 * 8, false};
      b[lane] = {a[lane].row + 256, true};
    }
    emulate(a);
    emulate(b);
    std::array<emulation::MultiplyAdd, kWarpSize> products;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      products[lane] = {
          a[lane].result, {b[lane].result[0], b[lane].result[1]}, std::to_array(given[lane].sums)};
    }
    emulate(products);

    for (int lane = 0; lane < kWarpSize; ++lane) {
      ASSERT_EQ(std::to_array(found[lane].plain), a[lane].result);
      ASSERT_EQ(std::to_array(found[lane].transposed), b[lane].result);
      ASSERT_EQ(found[lane].rounded % 65536, emulation::toBfloat16(given[lane].sums[0]));
      ASSERT_EQ(found[lane].rounded / 65536, emulation::toBfloat16(given[lane].sums[1]));
      for (int i = 0; i < 4; ++i) {
        double exact = given[lane].sums[i];
        for (int k = 0; k < 16; ++k) {
          exact += emulation::fromBfloat16(squares[(lane / 4 + 8 * (i / 2)) * 16 + k]) *
                   emulation::fromBfloat16(squares[256 + k * 16 + 2 * (lane % 4) + i % 2]);
        }
        // GPUs differ in how they round a sum, so allow a few units in the last place.
        ASSERT_NEAR(found[lane].sums[i], products[lane].sums[i], 4e-6);
        ASSERT_NEAR(found[lane].sums[i], exact, 4e-6);
      }
    }
  }
};
FERMATA_IN_BFLOAT16(Instructions);

TEST_P(Instructions, CopyLoadMultiplyAndRoundAsTheirEmulationDoes) {
  constexpr int kProbes = 50;
  const Matrix squares = activations(kProbes, 512);
  std::vector<std::uint16_t> bits(squares.size());
  backend->download(squares.data, std::as_writable_bytes(std::span(bits)));
  const Doubles sums = get(random(kProbes * kWarpSize, 4));
  std::vector<ProbedLane> given(kProbes * kWarpSize);
  for (std::size_t i = 0; i < sums.size(); ++i)
    given[i / 4].sums[i % 4] = static_cast<float>(sums[i]);
  given[0].sums[0] = 1 + 0x1p-8F;  // Two ties, of which one rounds down and one up.
  given[0].sums[1] = 1 + 0x3p-8F;

  ProbedLane* onDevice = put(given);
  probeInstructions(dynamic_cast<Gpu&>(*backend).queue(), kProbes, squares.at<Bfloat16>(0, 0),
                    onDevice);
  std::vector<ProbedLane> found(given.size());
  backend->download(onDevice, std::as_writable_bytes(std::span(found)));
  for (std::size_t warp = 0; warp < kProbes; ++warp)
    expectAsEmulated(&bits[warp * 512], &given[warp * kWarpSize], &found[warp * kWarpSize]);
}

}  // namespace
}  // namespace fermata::kernels::cuda
