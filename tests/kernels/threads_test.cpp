// The CPU cuts its work by the number of threads, which must not show in any bit.
#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "kernels/cpu/backend.hpp"

namespace fermata::kernels {
namespace {

using Floats = std::vector<float>;

class AnyThreads : public testing::Test {
 protected:
  int upTo(int most) { return 1 + static_cast<int>(random_() % most); }

  Floats drawn(int rows, int cols) {
    Floats values(static_cast<std::size_t>(rows) * cols);
    for (float& value : values) value = std::uniform_real_distribution(-1.0F, 1.0F)(random_);
    return values;
  }

  /// `writing` gives an operation whose result is a copy of `start`. The CPU's memory is the
  /// host's.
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

TEST_F(AnyThreads, GiveTheSameProduct) {
  for (int round = 0; round < 36; ++round) {
    const int unit = round % 5 < 2 ? 16 : 1;  // Round strides take another path.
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

TEST_F(AnyThreads, GiveTheSameSumsOverRows) {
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
      return EmbedBackward{in, tokens.data(), 3, {table, kWords, cols}};
    });
  }
}

}  // namespace
}  // namespace fermata::kernels
