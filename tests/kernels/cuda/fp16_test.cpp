#include "kernels/kernel_fixture.hpp"

namespace fermata::kernels {
namespace {

class Fp16 : public Device {};
FERMATA_ON_EACH_DEVICE(Fp16);

// The product is large enough that cuBLAS should choose the tensor cores.
TEST_P(Fp16, ProductsRoundTheirInputsButSumInFloat32) {
  constexpr int kSide = 512;
  constexpr float kRounded = 1 + 0x1p-10F;
  backend = cuda::open({.fp16 = true}, {});
  const Matmul op{constant(kSide, kSide, kRounded + 0x1p-13F), constant(kSide, kSide, 3),
                  blank(kSide, kSide)};
  backend->launch(op);
  expectNear(op.c, Doubles(op.c.size(), 3 * kSide * kRounded), 0);
}

}  // namespace
}  // namespace fermata::kernels
