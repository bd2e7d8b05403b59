// These tests compare the operations on rows with plain references in double precision.
#include "kernels/kernel_fixture.hpp"

namespace fermata::kernels {
namespace {

class RowOperations : public Device {};
FERMATA_IN_EACH_PRECISION(RowOperations);

const std::vector<Shape> kOddShapes{{1, 1}, {3, 17}, {67, 300}, {2, 20011}, {531, 5}};

TEST_P(RowOperations, RowsAreAddedToWhatIsThereAndTwiceIfAskedTwice) {
  for (const auto [rows, cols] : fitted(kOddShapes)) {
    const Matrix in = activations(rows, cols + 8).columnRange(8, cols);
    const Matrix sums = random(1, cols);
    const Doubles x = get(in);
    Doubles expected = get(sums);
    for (std::size_t i = 0; i < x.size(); ++i) expected[i % cols] += 2 * x[i];
    for (int round = 0; round < 2; ++round) backend->launch(AddRows{in, sums.floats()});
    expectNear(sums, expected, 4e-5);
  }
}

TEST_P(RowOperations, MoreColumnSumsThanOneLaunchHoldsAllArrive) {
  const Matrix in = activations(1, 8);
  const Matrix sums = constant(300, 8, 0);
  for (int row = 0; row < sums.rows; ++row) backend->launch(AddRows{in, sums.row(row)});
  for (const int row : {0, 127, 128, 299}) expectNear(sums.rowRange(row, 1), get(in), 0);
}

TEST_P(RowOperations, EmbeddingHandlesRepeatedAbsentAndDroppedTokens) {
  for (const auto [rows, width] : fitted({{1, 1}, {7, 70}, {301, 300}})) {
    for (const double wordRate : {0.0, 0.2}) {
      // Of 40 tokens, one is never used, one fills several segments, and some come first in a late
      // row.
      std::vector<std::int32_t> tokens;
      std::vector<std::int32_t> positions;
      for (int r = 0; r < rows; ++r) {
        tokens.push_back(r % 5 == 1 ? kNoToken : r % 3 == 0 ? 2 : r * 7 % 39);
        positions.push_back(r % 5);
      }
      std::vector<std::int32_t> arrays = tokens;
      const SegmentOffsets segments = appendSegments(tokens, arrays);
      const DropWords words{put(arrays), rows, dropout(wordRate)};
      const Matrix table = random(40, width);
      const Matrix signals = random(5, width);
      const Matrix dTable = random(40, width);
      const Embed op{table.floats(),
                     words.tokens,
                     3,
                     signals.floats(),
                     put(positions),
                     dropout(0.3),
                     blankActivations(rows, width)};
      const EmbedBackward back{op, activations(rows, width), dTable.floats(),
                               segments.in(words.tokens), wordRate > 0};

      const Doubles w = get(table);
      const Doubles s = get(signals);
      const Doubles dOut = get(back.dOut);
      Doubles out(op.out.size());
      Doubles expected = get(dTable);
      for (int at = 0; at < rows * width; ++at) {
        const double kept = op.dropout.factorAt(at);
        out[at] = kept * s[positions[at / width] * width + at % width];
        if (tokens[at / width] == kNoToken || words.dropout.factorAt(at / width) == 0) continue;
        out[at] += kept * 3 * w[tokens[at / width] * width + at % width];
        expected[tokens[at / width] * width + at % width] += kept * 3 * dOut[at];
      }
      backend->launch(words);
      backend->launch(op);
      backend->launch(back);
      expectNear(op.out, out);
      expectNear(dTable, expected);
    }
  }
}

TEST_P(RowOperations, DropoutFollowsTheGeneratorElementByElement) {
  for (const auto [rows, cols] : fitted(kOddShapes)) {
    for (const double rate : {0.0, 0.3}) {
      const Matrix in = activations(rows, cols);
      const Matrix bias = random(1, cols);
      const DropAndAdd op{in, bias.floats(), dropout(rate), activations(rows, cols), in};
      const Doubles x = get(in);
      const Doubles b = get(bias);
      Doubles expected = get(op.addend);
      for (std::size_t i = 0; i < x.size(); ++i)
        expected[i] += (x[i] + b[i % cols]) * op.dropout.factorAt(i);
      backend->launch(op);
      expectNear(in, expected);
    }
  }
}

TEST_P(RowOperations, ActivationsAndTheirSlopesHoldFarFromZeroToo) {
  for (const Activation activation : {Activation::Relu, Activation::Swish}) {
    const auto f = [&](double x) {
      return activation == Activation::Relu ? std::max(x, 0.0) : x / (1 + std::exp(-x));
    };
    for (const auto [rows, cols] : fitted({{67, 300}, {130, 21}})) {
      const Matrix bias = random(1, cols);
      const Activate op{activation, activations(rows, cols, rows == 67 ? 4 : 200), bias.floats(),
                        dropout(0.2), blankActivations(rows, cols)};
      const Matrix dBias = constant(1, cols, 1);
      const ActivateBackward back{op, activations(rows, cols), dBias.floats()};
      const Doubles b = get(bias);
      Doubles out = get(op.in);
      Doubles gradient = get(back.gradient);
      for (std::size_t i = 0; i < out.size(); ++i) {
        const double x = out[i] + b[i % cols];
        gradient[i] *= op.dropout.factorAt(i) * (f(x + 1e-7) - f(x - 1e-7)) / 2e-7;
        out[i] = op.dropout.factorAt(i) * f(x);
      }
      backend->launch(op);
      backend->launch(back);
      expectNear(op.out, out, 1e-6);
      expectNear(back.gradient, gradient);
      expectNear(dBias, addRows(gradient, Doubles(cols, 1)));
    }
  }
}

TEST_P(RowOperations, ActivationsTakeMoreRowsThanAGridCovers) {
  if (stride() > 1) GTEST_SKIP() << "it is slow here, unless FERMATA_THOROUGH is set";
  constexpr int kRows = 65'535 * 64 + 3;
  const int cols = fitted(1);
  const Matrix ones = constant(kRows, cols, 1, GetParam().precision);
  const Matrix dBias = constant(1, cols, 0);
  const Activate op{Activation::Relu, ones, constant(1, cols, 0).floats(), dropout(0.5),
                    blankActivations(kRows, cols)};
  backend->launch(op);
  backend->launch(ActivateBackward{op, op.out, dBias.floats()});
  Doubles expected(ones.size());
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = 2 * op.dropout.factorAt(i);
  expectNear(op.out, expected, 0);
  expectNear(dBias, addRows(expected, Doubles(cols)), 0);
}

class NormOperations : public Device {
 protected:
  struct Form {
    bool adds;  // Whether there is a bias, dropout and a residual.
    bool preNorm;
    bool scaleLast = false;
  };

  void check(Shape shape, Form form) {
    const auto [rows, n] = shape;
    const Matrix in = activations(rows, n);
    const Matrix bias = random(1, n);
    const Matrix scale = form.scaleLast ? constant(1, n, 0.7F) : random(1, n);
    const Matrix shift = random(1, n);
    AddAndNorm op{.in = in,
                  .sum = form.preNorm ? blankActivations(rows, n) : in,
                  .scale = scale.floats(),
                  .shift = shift.floats(),
                  .moments = put(std::vector<AddAndNorm::Moments>(rows, {NAN, NAN})),
                  .out = blankActivations(rows, n)};
    Doubles sum = get(in);
    if (form.adds) {
      op.bias = bias.floats();
      op.dropout = dropout(0.25);
      op.residual = activations(rows, n);
      const Doubles b = get(bias);
      const Doubles residual = get(op.residual);
      for (std::size_t i = 0; i < sum.size(); ++i)
        sum[i] = (sum[i] + b[i % n]) * op.dropout.factorAt(i) + residual[i];
    }
    backend->launch(op);
    expectNear(op.sum, sum);
    checkFromSum(op, form, scale, shift);
  }

 private:
  static Doubles normalised(const Doubles& x, const Doubles& scale, const Doubles& shift) {
    const std::size_t n = scale.size();
    Doubles y(x.size());
    for (std::size_t row = 0; row < x.size(); row += n) {
      const double mean = std::accumulate(&x[row], &x[row] + n, 0.0) / n;
      double variance = 0;
      for (std::size_t i = 0; i < n; ++i) variance += (x[row + i] - mean) * (x[row + i] - mean) / n;
      for (std::size_t i = 0; i < n; ++i)
        y[row + i] = (x[row + i] - mean) / std::sqrt(variance + 1e-6) * scale[i] + shift[i];
    }
    return y;
  }

  void checkFromSum(const AddAndNorm& op, Form form, const Matrix& scale, const Matrix& shift) {
    const int rows = op.in.rows;
    const int n = op.in.cols;
    Doubles x = get(op.sum);
    Doubles g = get(scale);
    Doubles b = get(shift);
    expectNear(op.out, normalised(x, g, b));

    const Matrix vectors = constant(3, n, 1);
    const Matrix dOut = activations(rows, n);
    const Matrix dResidual = form.preNorm ? activations(rows, n) : Matrix{};
    const AddAndNormBackward back{op,
                                  dOut,
                                  dResidual,
                                  form.preNorm ? dResidual : dOut,
                                  form.adds ? blankActivations(rows, n) : Matrix{},
                                  vectors.row(0),
                                  vectors.row(1),
                                  form.adds ? vectors.row(2) : nullptr,
                                  form.scaleLast};
    // The sum is an output too, in a pre-norm stack.
    Doubles weights = get(dOut);
    const Doubles direct = form.preNorm ? get(dResidual) : Doubles(x.size());
    weights.insert(weights.end(), direct.begin(), direct.end());
    const auto outputs = [&] {
      Doubles both = normalised(x, g, b);
      both.insert(both.end(), x.begin(), x.end());
      return both;
    };
    const auto added = [&](int row) {
      Doubles values = get(vectors.rowRange(row, 1));
      for (double& value : values) value -= 1;
      return values;
    };
    backend->launch(back);
    Doubles dIn = get(back.dSum);
    expectGradient(dIn, outputs, x, weights, inBfloat16() ? 6e-3 : 2e-5);
    expectGradient(added(0), outputs, g, weights);
    expectGradient(added(1), outputs, b, weights);
    if (!form.adds) return;
    for (std::size_t i = 0; i < dIn.size(); ++i) dIn[i] *= op.dropout.factorAt(i);
    expectNear(back.dIn, dIn, inBfloat16() ? kRounding : 2e-5);
    expectSumsOfRows(vectors.rowRange(2, 1), back.dIn);
  }
};
FERMATA_IN_EACH_PRECISION(NormOperations);

TEST_P(NormOperations, AndItsGradientsAfterAndBeforeABlockAtEveryWidth) {
  std::vector<Shape> shapes{{1, 1}, {1, 4}, {5, 17}, {3, 131}, {131, 33}, {3, 509}, {2, 1021}};
  if (!inBfloat16()) shapes.push_back({9, 1103});
  for (const Shape shape : fitted(shapes)) {
    check(shape, {.adds = true, .preNorm = false});
    check(shape, {.adds = true, .preNorm = true});
    check(shape, {.adds = false, .preNorm = false, .scaleLast = true});
  }
}

TEST_P(NormOperations, TakesMoreRowsThanItHasWarps) {
  check({2200, 8}, {.adds = true, .preNorm = true});
}

TEST_P(RowOperations, CrossEntropySmoothsItsLabelsIgnoresPaddingAndSurvivesLargeLogits) {
  for (const auto [rows, n] :
       {Shape{1, 1}, {3, 17}, {67, 300}, {2, 20011}, {2, 33001}, {271, 5}, {140, 290}}) {
    std::vector<std::int32_t> labels(rows);
    for (int r = 0; r < rows; ++r) labels[r] = (r * 7 + n - 1) % n;
    const int cols = inBfloat16() || rows == 3 ? roundUpTo(n, 64) : n;
    const Matrix logits = activations(rows, cols + 8, n == 17 ? 150 : 5).columnRange(0, cols);
    const Matrix losses = blank(1, rows);
    const Matrix dBias = constant(1, cols, 1);
    const bool withBias = rows != 67;
    Doubles gradient = get(logits);
    Doubles expected(rows);
    for (int r = 0; r < rows; ++r) {
      double* row = &gradient[static_cast<std::size_t>(r) * cols];
      const Doubles p = softmax({row, row + n});
      for (int i = 0; i < n; ++i) {
        const double target = 0.1 / n + (i == labels[r] ? 0.9 : 0);
        expected[r] -= target * std::log(p[i]);
        row[i] = p[i] - target;
      }
      std::fill(row + n, row + cols, 0);
    }
    backend->launch(CrossEntropy{logits, n, put(labels), 0.1F, losses.floats(),
                                 withBias ? dBias.floats() : nullptr});
    expectNear(losses, expected);
    expectNear(logits, gradient, 1e-6);
    if (withBias) expectSumsOfRows(dBias, logits);
  }
}

}  // namespace
}  // namespace fermata::kernels
