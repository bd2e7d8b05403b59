// Each operation against a plain reference in double precision.
#include <numeric>

#include "kernels/device.hpp"

namespace fermata::kernels {
namespace {

class Operations : public Device {};
FERMATA_ON_EACH_DEVICE(Operations);

struct Shape {
  int rows, cols;
};
const std::vector<Shape> kShapes{{1, 1}, {3, 17}, {67, 300}, {2, 20011}, {531, 5}};

void addProduct(const Matmul& op, const Doubles& a, const Doubles& b, const Doubles& bias,
                Doubles& c) {
  const int m = op.c.rows;
  const int n = op.c.cols;
  const int depth = op.transposeA ? op.a.rows : op.a.cols;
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

TEST_P(Operations, MatmulTransposesAddsABiasAndAccumulates) {
  struct Sizes {
    int m, n, k;
  };
  for (const Sizes s :
       {Sizes{1, 1, 1}, {5, 7, 3}, {530, 259, 9}, {6, 33, 2100}, {29, 80, 272}, {48, 128, 16}}) {
    for (int variant = 0; variant < 12; ++variant) {
      const bool transposeA = (variant & 1) != 0;
      const bool transposeB = (variant & 2) != 0;
      const Matrix bias = random(1, s.n);
      const Matmul op{transposeA ? random(s.k, s.m) : random(s.m, s.k),
                      transposeB ? random(s.n, s.k) : random(s.k, s.n),
                      variant / 4 == 1 ? random(s.m, s.n) : blank(s.m, s.n),
                      transposeA,
                      transposeB,
                      variant / 4 == 1,
                      variant / 4 == 2 ? bias.data : nullptr};
      Doubles expected = op.accumulate ? get(op.c) : Doubles(op.c.size());
      addProduct(op, get(op.a), get(op.b), op.bias != nullptr ? get(bias) : Doubles(s.n), expected);
      backend->launch(op);
      expectNear(op.c, expected, 1e-4);
    }
  }
}

TEST_P(Operations, MatmulPairGivesBothProductsThoughTheyShareAnOperandAndDifferInDepth) {
  const Matrix shared = random(1100, 48);
  const Matmul deep{random(1100, 30), shared, blank(30, 48), true};
  const Matmul wide{random(50, 48), shared, blank(50, 1100), false, true};
  for (const MatmulPair& op : {MatmulPair{deep, wide}, {wide, deep}}) {
    for (const Matmul& one : {deep, wide}) backend->launch(Zero{one.c.data, one.c.size()});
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
  const Matmul op{{put(std::vector(kSide * kSide, kFine)), kSide, kSide},
                  {put(std::vector(kSide * kSide, 1.0F)), kSide, kSide},
                  blank(kSide, kSide)};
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

TEST_P(Operations, SumsAddToWhatIsThere) {
  for (const Shape shape : kShapes) {
    const Matrix in = random(shape.rows, shape.cols);
    const Matrix sums = random(1, shape.cols);
    const Doubles x = get(in);
    Doubles expected = get(sums);
    for (std::size_t i = 0; i < x.size(); ++i) expected[i % shape.cols] += x[i];
    backend->launch(AddRows{in, sums.data});
    expectNear(sums, expected);

    Doubles totals{1, 2};
    double* onDevice = put(totals);
    backend->launch(AddTotal{in.data, in.size(), false, onDevice});
    backend->launch(AddTotal{in.data, in.size(), true, onDevice + 1});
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
  backend->launch(Zero{out.data, out.size()});
  expectNear(out, Doubles(out.size()), 0);
}

TEST_P(Operations, EmbeddingHandlesRepeatedAndAbsentTokens) {
  for (const auto [rows, width] : {Shape{1, 1}, {7, 70}, {101, 300}}) {
    // Of 40 tokens, one is never used, and some first come in a late row.
    std::vector<std::int32_t> tokens;
    std::vector<std::int32_t> positions;
    for (int r = 0; r < rows; ++r) {
      tokens.push_back(r % 5 == 1 ? kNoToken : r % 3 == 0 ? 2 : r * 7 % 39);
      positions.push_back(r % 5);
    }
    const Embed op{random(40, width), put(tokens),    3,
                   random(5, width),  put(positions), blank(rows, width)};
    const EmbedBackward back{random(rows, width), op.tokens, 3, random(40, width)};
    const Doubles table = get(op.table);
    const Doubles signals = get(op.signals);
    const Doubles dOut = get(back.dOut);
    Doubles out(op.out.size());
    Doubles dTable = get(back.dTable);
    for (int at = 0; at < rows * width; ++at) {
      out[at] = signals[positions[at / width] * width + at % width];
      if (tokens[at / width] == kNoToken) continue;
      out[at] += 3 * table[tokens[at / width] * width + at % width];
      dTable[tokens[at / width] * width + at % width] += 3 * dOut[at];
    }
    backend->launch(op);
    backend->launch(back);
    expectNear(op.out, out);
    expectNear(back.dTable, dTable);
  }
}

TEST_P(Operations, DropoutFollowsTheGeneratorElementByElement) {
  for (const Shape shape : kShapes) {
    for (const double rate : {0.0, 0.3}) {
      const Matrix in = random(shape.rows, shape.cols);
      const Matrix addend = random(shape.rows, shape.cols);
      const Doubles x = get(in);
      Doubles expected = get(addend);
      for (std::size_t i = 0; i < x.size(); ++i) expected[i] += x[i] * dropout(rate).factorAt(i);
      backend->launch(DropAndAdd{in, dropout(rate), addend.data, in});
      expectNear(in, expected);
    }
  }
}

TEST_P(Operations, ActivationsAndTheirSlopesHoldFarFromZeroToo) {
  for (const Activation activation : {Activation::Relu, Activation::Swish}) {
    const auto f = [&](double x) {
      return activation == Activation::Relu ? std::max(x, 0.0) : x / (1 + std::exp(-x));
    };
    for (const float limit : {4.0F, 200.0F}) {
      const Activate op{activation, random(67, 300, limit), dropout(0.2), blank(67, 300)};
      const ActivateBackward back{op, random(67, 300)};
      Doubles out = get(op.in);
      Doubles gradient = get(back.gradient);
      for (std::size_t i = 0; i < out.size(); ++i) {
        gradient[i] *= op.dropout.factorAt(i) * (f(out[i] + 1e-7) - f(out[i] - 1e-7)) / 2e-7;
        out[i] = op.dropout.factorAt(i) * f(out[i]);
      }
      backend->launch(op);
      backend->launch(back);
      expectNear(op.out, out, 1e-6);
      expectNear(back.gradient, gradient);
    }
  }
}

TEST_P(Operations, LayerNormAndItsGradients) {
  for (const Shape shape : {Shape{1, 1}, {1, 4}, {5, 17}, {3, 131}, {131, 33}, {9, 1103}}) {
    const int n = shape.cols;
    const Matrix scale = random(1, n);
    const Matrix bias = random(1, n);
    const LayerNorm op{random(shape.rows, n), scale.data, bias.data, blank(shape.rows, 2),
                       blank(shape.rows, n)};
    Doubles x = get(op.in);
    Doubles g = get(scale);
    Doubles b = get(bias);
    const auto reference = [&] {
      Doubles y(x.size());
      for (std::size_t row = 0; row < x.size(); row += n) {
        const double mean = std::accumulate(&x[row], &x[row] + n, 0.0) / n;
        double variance = 0;
        for (int i = 0; i < n; ++i) variance += (x[row + i] - mean) * (x[row + i] - mean) / n;
        for (int i = 0; i < n; ++i)
          y[row + i] = (x[row + i] - mean) / std::sqrt(variance + 1e-6) * g[i] + b[i];
      }
      return y;
    };
    const Matrix dScale{put(std::vector<float>(n, 1)), 1, n};
    const Matrix dBias{put(std::vector<float>(n, 1)), 1, n};
    const auto added = [&](const Matrix& sums) {
      Doubles values = get(sums);
      for (double& value : values) value -= 1;
      return values;
    };
    const LayerNormBackward back{op, random(shape.rows, n), blank(op.in), dScale.data, dBias.data};
    backend->launch(op);
    backend->launch(back);
    expectNear(op.out, reference());
    expectGradient(get(back.dIn), reference, x, get(back.dOut));
    expectGradient(added(dScale), reference, g, get(back.dOut));
    expectGradient(added(dBias), reference, b, get(back.dOut));
  }
}

TEST_P(Operations, CrossEntropySmoothsItsLabelsAndSurvivesLargeLogits) {
  for (const Shape shape : kShapes) {
    const int n = shape.cols;
    std::vector<std::int32_t> labels(shape.rows);
    for (int r = 0; r < shape.rows; ++r) labels[r] = (r * 7 + n - 1) % n;
    const Matrix losses = blank(1, shape.rows);
    const CrossEntropy op{random(shape.rows, n, n == 17 ? 150 : 5), put(labels), 0.1F, losses.data};
    Doubles gradient = get(op.logits);
    Doubles expected(shape.rows);
    for (int r = 0; r < shape.rows; ++r) {
      double* row = &gradient[static_cast<std::size_t>(r) * n];
      const Doubles p = softmax({row, row + n});
      for (int i = 0; i < n; ++i) {
        const double target = 0.1 / n + (i == labels[r] ? 0.9 : 0);
        expected[r] -= target * std::log(p[i]);
        row[i] = p[i] - target;
      }
    }
    backend->launch(op);
    expectNear(losses, expected);
    expectNear(op.logits, gradient, 1e-6);
  }
}

TEST_P(Operations, AdamRunsToItsEndAfterAStopAndNothingElseStarts) {
  constexpr int kSize = 40009;
  const Matrix gradients = random(1, kSize);
  const Matrix weights = random(1, kSize);
  const Matrix moment1 = random(1, kSize);
  const Matrix moment2{put(std::vector<float>(kSize, 0.25F)), 1, kSize};
  const Matrix average = random(1, kSize);
  const Doubles g = get(gradients);
  Doubles w = get(weights);
  Doubles m = get(moment1);
  Doubles v = get(moment2);
  Doubles a = get(average);
  for (int i = 0; i < kSize; ++i) {
    m[i] = 0.9 * m[i] + 0.1 * (0.5 * g[i]);
    v[i] = 0.98 * v[i] + 0.02 * (0.25 * g[i] * g[i]);
    w[i] -= 0.1 * (m[i] / 0.3) / (std::sqrt(v[i] / 0.2) + 0.01);
    a[i] += 0.4 * (w[i] - a[i]);
  }
  stop.requestStop();
  backend->launch(Adam{kSize,
                       gradients.data,
                       weights.data,
                       moment1.data,
                       moment2.data,
                       average.data,
                       {0.5F, 0.1F, 0.9F, 0.98F, 0.01F, 0.3F, 0.2F, 0.4F}});
  EXPECT_THROW(backend->launch(Zero{weights.data, kSize}), Stopped);
  expectNear(weights, w);
  expectNear(moment1, m);
  expectNear(moment2, v);
  expectNear(average, a);
}

}  // namespace
}  // namespace fermata::kernels
