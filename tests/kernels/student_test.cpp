// These tests cover the operations that only a distilled student needs.

#include "kernels/kernel_fixture.hpp"

namespace fermata::kernels {
namespace {

class StudentOperations : public Device {};
FERMATA_IN_EACH_PRECISION(StudentOperations);

TEST_P(StudentOperations, AnSsruAndItsGradientFollowEachSentenceAndASearchDoesToo) {
  const std::vector<std::int32_t> starts{0, 1, 6, 9};
  const int width = fitted(261);
  const Ssru op{3,
                put(starts),
                activations(9, 2 * width, 2),
                random(1, width).floats(),
                blank(9, width),
                blankActivations(9, width)};
  Doubles in = get(op.in);
  const Doubles bias = get({const_cast<float*>(op.bias), 1, width});
  const auto recur = [&] {
    Doubles out;
    Doubles cell(width);
    for (int row = 0; row < 9; ++row) {
      if (std::ranges::count(starts, row) > 0) cell.assign(width, 0);
      for (int c = 0; c < width; ++c) {
        const double gate = 1 / (1 + std::exp(-in[(2 * row + 1) * width + c] - bias[c]));
        cell[c] = gate * cell[c] + (1 - gate) * in[2 * row * width + c];
        out.push_back(std::max(cell[c], 0.0));
      }
    }
    return out;
  };
  backend->launch(op);
  const Doubles expected = recur();
  expectNear(op.out, expected);

  const Matrix dBias = constant(1, width, 1);
  const SsruBackward back{op, activations(9, width), blankActivations(9, 2 * width),
                          dBias.floats()};
  backend->launch(back);
  expectGradient(get(back.dIn), recur, in, get(back.dOut), inBfloat16() ? 2 * kRounding : 2e-5);
  expectSumsOfRows(dBias, back.dIn.columnRange(width, width));

  const Ssru step{1,
                  nullptr,
                  op.in.rowRange(3, 1),
                  op.bias,
                  blank(1, width),
                  blankActivations(1, width),
                  put(std::vector{1, 2, 0}),
                  3,
                  op.cells};
  backend->launch(step);
  expectNear(step.out,
             {&expected[3 * std::size_t{1} * width], &expected[4 * std::size_t{1} * width]});
}

TEST_P(StudentOperations, TheAlignmentLossGuidesOnlyTheFirstHead) {
  // The sentences have 2 and 35 queries, and 3 and 9 keys. The first query has no link.
  const std::vector<std::int32_t> queryStarts{0, 2, 37}, keyStarts{0, 3, 12};
  std::vector<std::int32_t> linkStarts{0, 0, 3}, links{2, 0, 2};
  for (int i = 0; i < 35; ++i) {
    links.push_back(i * i % 9);
    linkStarts.push_back(linkStarts.back() + 1);
  }
  const int width = fitted(11);
  const Attend attend{{2, 35, put(queryStarts), put(keyStarts), put(std::vector{0, 6, 321})},
                      2,
                      activations(37, 2 * width),
                      activations(12, 4 * width).columnRange(0, 2 * width)};
  Doubles q = get(attend.q);
  Doubles k = get(attend.k);
  Doubles weights;
  const auto losses = [&] {
    Doubles each(37);
    weights.clear();
    for (int row = 0; row < 37; ++row) {
      Doubles products;
      const double* query = &q[std::size_t{2} * row * width];
      for (int key = keyStarts[row < 2 ? 0 : 1]; key < keyStarts[row < 2 ? 1 : 2]; ++key)
        products.push_back(
            std::inner_product(query, query + width, &k[std::size_t{2} * key * width], 0.0) /
            std::sqrt(width));
      const Doubles p = softmax(products);
      weights.insert(weights.end(), p.begin(), p.end());
      for (int i = linkStarts[row]; i < linkStarts[row + 1]; ++i)
        each[row] -= 0.5 * std::log(p[links[i]] + 1e-6) / (linkStarts[row + 1] - linkStarts[row]);
    }
    return each;
  };
  const Doubles expected = losses();
  const HeadWeights head{attend, blank(1, 321).floats()};
  backend->launch(head);
  expectNear({head.out, 1, 321}, weights);

  const Type type = GetParam().precision;
  const AlignmentLoss op{head,
                         {put(linkStarts), put(links)},
                         0.5F,
                         blank(1, 37).floats(),
                         constant(37, 2 * width, 0, type),
                         constant(12, 2 * width, 0, type),
                         blank(37, width)};
  backend->launch(op);
  expectNear({op.losses, 1, 37}, expected);
  const double tolerance = inBfloat16() ? 2 * kRounding : 2e-5;
  expectGradient(get(op.dQ), losses, q, Doubles(37, 1), tolerance);
  expectGradient(get(op.dK), losses, k, Doubles(37, 1), tolerance);
  expectNear(op.dQ.columnRange(0, width), get(op.addedToDQ));
}

TEST_P(StudentOperations, AWeightScalesARowsLossAndGradient) {
  const std::vector<float> factors{0.5F, 0, -2};
  const Matrix plain = activations(3, 72, 4);
  const Matrix weighted = blankActivations(3, 72);
  backend->launch(copyOf(plain, weighted));
  const Matrix losses = blank(2, 3);
  const Matrix dBias = constant(1, 72, 1);
  const std::int32_t* labels = put(std::vector{5, 0, 69});
  backend->launch(CrossEntropy{plain, 70, labels, 0.1F, losses.row(0)});
  backend->launch(
      CrossEntropy{weighted, 70, labels, 0.1F, losses.row(1), dBias.floats(), put(factors)});
  Doubles gradient = get(plain);
  Doubles loss = get(losses.rowRange(0, 1));
  for (std::size_t i = 0; i < gradient.size(); ++i) gradient[i] *= factors[i / 72];
  for (std::size_t i = 0; i < loss.size(); ++i) loss[i] *= factors[i];
  expectNear(weighted, gradient);
  expectNear(losses.rowRange(1, 1), loss);
  expectSumsOfRows(dBias, weighted);
}

TEST_P(StudentOperations, EachTensorIsRoundedToItsOwnLevelsEvenAfterAStop) {
  // The first tensor has two pieces, the second is all zeros, and a gap follows it.
  const std::vector<QuantizedPiece> pieces{{0, 700, 0, 2}, {700, 300, 0, 2}, {1000, 24, 2, 1}};
  const Matrix weights = random(1, 1030);
  const Matrix residuals = random(1, 1030, 0.1F);
  for (const Matrix& each : {weights, residuals}) backend->launch(Zero{each.floats() + 1000, 24});
  Doubles rounded = get(weights);
  Doubles errors = get(residuals);
  double largest = 0;
  for (int i = 0; i < 1000; ++i) largest = std::max(largest, std::abs(errors[i] += rounded[i]));
  for (int i = 0; i < 1000; ++i)
    errors[i] -= rounded[i] = std::round(errors[i] / largest * 7) * largest / 7;
  const Quantize op{put(pieces), 3, 7, weights.floats(), residuals.floats(), blank(1, 3).floats()};
  stop.requestStop();
  backend->launch(op);
  expectNear(weights, rounded);
  expectNear(residuals, errors);
}

}  // namespace
}  // namespace fermata::kernels
