// The CPU splits its work to suit the threads and the processor. These tests check that the split
// doesn't change the result.
#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cpu/multiplier.hpp"
#include "kernels/cpu/openblas.hpp"
#include "kernels/cpu/xsmm.hpp"

namespace fermata::kernels {
namespace {

using Floats = std::vector<float>;

class CpuKernels : public testing::Test {
 protected:
  int upTo(int most) { return 1 + static_cast<int>(random_() % most); }

  Floats drawn(int rows, int cols) {
    Floats values(static_cast<std::size_t>(rows) * cols);
    for (float& value : values) value = std::uniform_real_distribution(-1.0F, 1.0F)(random_);
    return values;
  }

  /// `writing` must return an operation that writes into a copy of `start`. The CPU back end's
  /// memory is host memory, so the test can read it directly.
  void expectSameBits(const Floats& start, const std::function<Operation(float*)>& writing) {
    Floats first;
    for (const auto& backend : backends_) {
      Floats result = start;
      backend->launch(writing(result.data()));
      if (first.empty()) first = result;
      ASSERT_EQ(std::memcmp(result.data(), first.data(), first.size() * sizeof(float)), 0);
    }
    EXPECT_NE(first, start);
  }

 private:
  std::array<std::unique_ptr<Backend>, 4> backends_{
      cpu::makeBackend(1, {}), cpu::makeBackend(2, {}), cpu::makeBackend(7, {}),
      cpu::makeBackend(64, {})};
  std::mt19937 random_{1};
};

TEST_F(CpuKernels, AnyThreadsGiveTheSameProduct) {
  for (int round = 0; round < 36; ++round) {
    // Strides of whole cache lines take another path, and so do a few rows of whole cells.
    const int unit = std::array{16, 64, 1, 64, 1}[round % 5];
    const int m = upTo(300);
    const int n = unit * upTo(600 / unit);
    const int k = unit * upTo((round % 7 == 0 ? 2200 : 400) / unit);
    SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << ", round " << round);
    Floats a = drawn(m, k);
    Floats b = drawn(k, n);
    const Floats bias = drawn(1, n);
    const bool transposeA = round % 2 == 1;
    const bool transposeB = round % 4 >= 2;
    expectSameBits(drawn(m, n), [&](float* c) {
      return Matmul{transposeA ? Matrix{a.data(), k, m} : Matrix{a.data(), m, k},
                    transposeB ? Matrix{b.data(), n, k} : Matrix{b.data(), k, n},
                    {c, m, n},
                    transposeA,
                    transposeB,
                    round % 3 == 1,
                    round % 3 == 2 ? bias.data() : nullptr};
    });
  }
}

// libxsmm accepts either cell width on any processor, so the test also tries the width that this
// machine doesn't use.
TEST_F(CpuKernels, CellsOfEitherWidthAgreeWithOpenBlas) {
  if (cpu::xsmm::registerColumns() == 0) GTEST_SKIP() << "libxsmm can't be used here";
  cpu::setUpBlas(1);
  std::array multipliers{cpu::Multiplier(32), cpu::Multiplier(64)};
  for (int round = 0; round < 48; ++round) {
    const int unit = std::array{16, 64, 1, 64, 1}[round % 5];
    const int m = upTo(round % 2 == 0 ? 20 : 130);
    const int n = unit * upTo(600 / unit);
    const int k = unit * upTo((round % 7 == 0 ? 2200 : 300) / unit);
    const Floats a = drawn(m, k);
    const Floats b = drawn(k, n);
    const Floats bias = drawn(1, n);
    const Floats start = drawn(m, n);
    Floats expected = start;
    cpu::Product product{.size = {m, n, k},
                         .a = {a.data(), round % 4 == 1 ? m : k, round % 4 == 1},
                         .b = {b.data(), round % 8 >= 4 ? k : n, round % 8 >= 4},
                         .c = expected.data(),
                         .cStride = n,
                         .accumulate = round % 3 == 1,
                         .bias = round % 3 == 2 ? bias.data() : nullptr};
    cpu::multiplyByBlas(product);
    for (cpu::Multiplier& multiplier : multipliers) {
      Floats result = start;
      product.c = result.data();
      multiplier.multiply(product);
      for (std::size_t i = 0; i < result.size(); ++i) {
        ASSERT_NEAR(result[i], expected[i], 1e-3) << "round " << round << ", element " << i;
      }
    }
  }
}

TEST_F(CpuKernels, AnyThreadsGiveTheSameSumsOverRows) {
  for (int round = 0; round < 6; ++round) {
    const int rows = upTo(3000);
    const int cols = upTo(round == 0 ? 1200 : 100);
    Floats values = drawn(rows, cols);
    const Matrix in{values.data(), rows, cols};
    expectSameBits(drawn(1, cols), [&](float* sums) { return AddRows{in, sums}; });

    constexpr int kWords = 90;
    std::vector<std::int32_t> tokens(rows);
    for (std::int32_t& token : tokens) token = upTo(kWords) - 1;
    expectSameBits(drawn(kWords, cols), [&](float* table) {
      return EmbedBackward{
          {.tokens = tokens.data(), .scale = 3, .dropout = {.threshold = 9999}}, in, table};
    });
  }
}

}  // namespace
}  // namespace fermata::kernels
