// These tests compare products, totals, fills and Adam with plain references in double precision.
#include <numeric>

#include "kernels/kernel_fixture.hpp"

namespace fermata::kernels {
namespace {

class Operations : public Device {};
FERMATA_ON_EACH_DEVICE(Operations);

void addProduct(const Matmul& op, const Doubles& a, const Doubles& b, const Doubles& bias,
                Doubles& c) {
  const int m = op.c.rows;
  const int n = op.c.cols;
  const int depth = op.depth();
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) {
      c[i * n + j] += bias[j];
      for (int k = 0; k < depth; ++k) {
        c[i * n + j] += a[op.transposeA ? k * m + i : i * depth + k] *
                        b[op.transposeB ? j * depth + k : k * n + j];
      }
    }
  }
}

class ProductOperations : public Device {
 protected:
  struct Sizes {
    int m, n, k;
  };
  enum class Adds { Nothing, Result, Bias };

  void check(Sizes s, bool transposeA, bool transposeB, Adds adds, Type ofResult) {
    const Type type = GetParam().precision;
    const int m = transposeA ? fitted(s.m) : s.m;
    const int n = fitted(s.n);
    const int k = transposeA && !transposeB ? s.k : fitted(s.k);
    const Matrix bias = random(1, n, 1, ofResult);
    const Matmul op{transposeA ? operand(k, m, type) : operand(m, k, type),
                    transposeB ? operand(n, k, type) : operand(k, n, type),
                    operand(m, n, ofResult, adds != Adds::Result),
                    transposeA,
                    transposeB,
                    adds == Adds::Result,
                    adds == Adds::Bias ? bias.data : nullptr};
    Doubles expected = op.accumulate ? get(op.c) : Doubles(op.c.size());
    addProduct(op, get(op.a), get(op.b), op.bias != nullptr ? get(bias) : Doubles(n), expected);
    backend->launch(op);
    // Tensor cores truncate the low bits of each partial sum, whereas other units round them.
    expectNear(op.c, expected, inBfloat16() && k > 1000 ? 5e-4 : 1e-4);
  }

 private:
  /// Every second matrix is a part of a wider matrix.
  Matrix operand(int rows, int cols, Type type, bool isBlank = false) {
    const int before = ++made_ % 2 * 8;
    const int stride = cols + before;
    const Matrix whole =
        isBlank ? constant(rows, stride, NAN, type) : random(rows, stride, 1, type);
    return whole.columnRange(before, cols);
  }

  int made_ = 0;
};
FERMATA_IN_EACH_PRECISION(ProductOperations);

TEST_P(ProductOperations, MatmulTransposesAddsABiasAndAccumulates) {
  for (const Sizes s :
       {Sizes{1, 1, 1}, {5, 7, 3}, {530, 259, 9}, {6, 33, 2100}, {29, 80, 272}, {48, 128, 16}}) {
    for (int variant = 0; variant < (inBfloat16() ? 24 : 12); ++variant) {
      check(s, (variant & 1) != 0, (variant & 2) != 0, static_cast<Adds>(variant / 4 % 3),
            variant < 12 ? Type::Float32 : Type::Bfloat16);
    }
  }
}

TEST_P(Operations, MatmulPairGivesBothProductsThoughTheyShareAnOperandAndDifferInDepth) {
  const Matrix shared = random(1100, 48);
  const Matmul deep{random(1100, 30), shared, blank(30, 48), true};
  const Matmul wide{random(50, 48), shared, blank(50, 1100), false, true};
  for (const MatmulPair& op : {MatmulPair{deep, wide}, {wide, deep}}) {
    for (const Matmul& one : {deep, wide}) backend->launch(Zero{one.c.floats(), one.c.size()});
    backend->launch(op);
    for (const Matmul& one : {deep, wide}) {
      Doubles expected(one.c.size());
      addProduct(one, get(one.a), get(one.b), Doubles(one.c.cols), expected);
      expectNear(one.c, expected, 1e-4);
    }
  }
}

TEST_P(Operations, MatmulKeepsAllOfFloat32) {
  constexpr int kSide = 128;
  constexpr float kFine = 1 + 0x1p-13F;  // A tensor core would round it to 1.
  const Matmul op{constant(kSide, kSide, kFine), constant(kSide, kSide, 1), blank(kSide, kSide)};
  backend->launch(op);
  expectNear(op.c, Doubles(op.c.size(), kSide * kFine), 0);
}

TEST_P(Operations, ATotalOfMillionsMissesNoElement) {
  std::vector<float> values(2'200'003);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(1 + i % 7);
  Doubles total{0};
  double* onDevice = put(total);
  backend->launch(AddTotal{put(values), values.size(), true, onDevice});
  backend->download(onDevice, std::as_writable_bytes(std::span(total)));
  const Doubles x(values.begin(), values.end());
  EXPECT_EQ(total[0], dot(x, x));
}

TEST_P(Operations, TotalsAddToWhatIsThere) {
  for (const Shape shape : {Shape{1, 1}, {3, 17}, {67, 300}, {2, 20011}}) {
    const Matrix in = random(shape.rows, shape.cols);
    const Doubles x = get(in);
    Doubles totals{1, 2};
    double* onDevice = put(totals);
    backend->launch(AddTotal{in.floats(), in.size(), false, onDevice});
    backend->launch(AddTotal{in.floats(), in.size(), true, onDevice + 1});
    backend->download(onDevice, std::as_writable_bytes(std::span(totals)));
    EXPECT_NEAR(totals[0], std::accumulate(x.begin(), x.end(), 1.0), 1e-3);
    EXPECT_NEAR(totals[1], std::inner_product(x.begin(), x.end(), x.begin(), 2.0), 1e-3);
  }
}

TEST_P(Operations, FillsAreZeroOrUniform) {
  const Matrix out = blank(100, 1001);
  backend->launch(FillUniform{out, 3, {.seed = 1}});
  const Doubles x = get(out);
  const auto size = static_cast<double>(x.size());
  EXPECT_NEAR(std::accumulate(x.begin(), x.end(), 0.0) / size, 0, 0.02);
  EXPECT_NEAR(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / size, 3, 0.03);
  EXPECT_LE(*std::max_element(x.begin(), x.end()), 3);
  for (std::size_t i = 0; i < x.size(); ++i) ASSERT_EQ(x[i], 3 * randomSigned({.seed = 1}, i));
  backend->launch(Zero{out.floats(), out.size()});
  expectNear(out, Doubles(out.size()), 0);
}

class AdamOperations : public Device {};
FERMATA_IN_EACH_PRECISION(AdamOperations);

TEST_P(AdamOperations, AdamRunsToItsEndAfterAStopAndNothingElseStarts) {
  constexpr int kSize = 40000;
  // The compute layout has the saved one's two halves side by side, in rows of 20.
  std::vector<WeightTile> tiles;
  for (std::size_t first = 0; first < kSize; first += 1000)
    tiles.push_back({first, first % (kSize / 2) * 2 + first / (kSize / 2) * 20, 1000, 20, 40});
  const auto computeOffsetOf = [](int i) {
    return i % (kSize / 2) / 20 * 40 + i / (kSize / 2) * 20 + i % 20;
  };
  const Matrix gradients = random(1, kSize);
  const Matrix weights = random(1, kSize);
  const Matrix moment1 = random(1, kSize);
  const Matrix moment2 = constant(1, kSize, 0.25F);
  const Matrix average = random(1, kSize);
  const Matrix rounded = blankActivations(1, kSize);
  const Adam op{{put(tiles), tiles.size()},
                gradients.floats(),
                weights.floats(),
                moment1.floats(),
                moment2.floats(),
                average.floats(),
                inBfloat16() ? rounded.at<Bfloat16>(0, 0) : nullptr,
                {0.5F, 0.1F, 0.9F, 0.98F, 0.01F, 0.3F, 0.2F, 0.4F}};
  const Doubles g = get(gradients);
  Doubles w = get(weights);
  Doubles m = get(moment1);
  Doubles v = get(moment2);
  Doubles a = get(average);
  const auto expectRounded = [&] {
    const Doubles exact = get(weights);
    const Doubles found = get(rounded);
    for (int i = 0; i < kSize; ++i) {
      ASSERT_EQ(found[computeOffsetOf(i)],
                emulation::fromBfloat16(emulation::toBfloat16(static_cast<float>(exact[i]))));
    }
  };
  if (inBfloat16()) {
    backend->launch(RoundWeights{op.tiles, op.weights, op.rounded});
    expectRounded();
  }
  for (int i = 0; i < kSize; ++i) {
    const double clipped = 0.5 * g[computeOffsetOf(i)];
    m[i] = 0.9 * m[i] + 0.1 * clipped;
    v[i] = 0.98 * v[i] + 0.02 * clipped * clipped;
    w[i] -= 0.1 * (m[i] / 0.3) / (std::sqrt(v[i] / 0.2) + 0.01);
    a[i] += 0.4 * (w[i] - a[i]);
  }
  stop.requestStop();
  backend->launch(op);
  EXPECT_THROW(backend->launch(Zero{weights.floats(), kSize}), Stopped);
  expectNear(weights, w);
  expectNear(moment1, m);
  expectNear(moment2, v);
  expectNear(average, a);
  if (inBfloat16()) expectRounded();
}

}  // namespace
}  // namespace fermata::kernels
