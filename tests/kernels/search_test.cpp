#include "kernels/kernel_fixture.hpp"

namespace fermata::kernels {
namespace {

class SearchOperations : public Device {
 protected:
  std::vector<RankedWord> rank(const Matrix& logits, const std::vector<std::int32_t>& banned,
                               int count, Matrix order = {}) {
    std::vector<RankedWord> ranked(static_cast<std::size_t>(logits.rows) * count);
    const BannedWords words{banned.empty() ? nullptr : put(banned),
                            static_cast<int>(banned.size())};
    const TopK op{logits, words, count, put(ranked), true, order};
    backend->launch(op);
    backend->download(op.out, std::as_writable_bytes(std::span(ranked)));
    return ranked;
  }
};
FERMATA_IN_EACH_PRECISION(SearchOperations);

TEST_P(SearchOperations, EachHypothesisAttendsToItsOwnHistory) {
  constexpr int kCached = 50;
  for (const auto& [rows, heads, wanted, length] :
       {std::array{1, 1, 1, 1}, {5, 3, 7, 4}, {9, 2, 40, 70}}) {
    const int width = fitted(wanted);
    const int cols = heads * width;
    std::vector<std::int32_t> history(static_cast<std::size_t>(rows) * length);
    for (std::size_t i = 0; i < history.size(); ++i) history[i] = static_cast<int>(i * i % kCached);
    const AttendToHistory op{heads,
                             activations(rows, cols),
                             activations(kCached, 2 * cols).columnRange(0, cols),
                             activations(kCached, 2 * cols).columnRange(cols, cols),
                             put(history),
                             length,
                             blank(rows * heads, length).floats(),
                             blankActivations(rows, cols)};
    const Doubles q = get(op.q);
    const Doubles k = get(op.k);
    const Doubles v = get(op.v);
    Doubles expected(q.size());
    for (int first = 0; first < rows * cols; first += width) {
      const auto past = [&, length = length](int i) {
        return history[first / cols * length + i] * cols + first % cols;
      };
      Doubles scores(length);
      for (int i = 0; i < length; ++i) {
        scores[i] =
            std::inner_product(&q[first], &q[first] + width, &k[past(i)], 0.0) / std::sqrt(width);
      }
      const Doubles weights = softmax(scores);
      for (int i = 0; i < length * width; ++i) {
        expected[first + i % width] += weights[i / width] * v[past(i / width) + i % width];
      }
    }
    backend->launch(op);
    expectNear(op.out, expected);
  }
}

TEST_P(SearchOperations, WordsAreRankedByTheirLogProbability) {
  for (const auto& [size, count] : {std::pair{2, 1}, {6, 5}, {1103, 12}}) {
    const Matrix logits = random(3, size, 20);
    const Doubles x = get(logits);
    const std::vector<RankedWord> ranked = rank(logits, {1, size}, count);
    for (int row = 0; row < logits.rows; ++row) {
      const Doubles p = softmax({&x[row * size], &x[row * size] + size});
      std::vector<int> order(size);
      std::iota(order.begin(), order.end(), 0);
      std::erase(order, 1);
      std::sort(order.begin(), order.end(), [&](int a, int b) { return p[a] > p[b]; });
      for (int i = 0; i < count; ++i) {
        ASSERT_EQ(ranked[row * count + i].word, order[i]);
        ASSERT_NEAR(ranked[row * count + i].logProbability, std::log(p[order[i]]), 1e-5);
      }
    }
  }
}

TEST_P(SearchOperations, AnEnsembleAddsWeightedLogProbabilities) {
  constexpr int kWords = 1103;
  const Matrix total = blank(1, kWords);
  Doubles expected(kWords);
  for (const bool normalise : {true, false}) {
    const Matrix logits = random(1, kWords, 9);
    backend->launch(AddLogSoftmax{logits, 0.5F, normalise, !normalise, total});
    const Doubles x = get(logits);
    const Doubles p = softmax(x);
    for (int i = 0; i < kWords; ++i) expected[i] += 0.5 * (normalise ? std::log(p[i]) : x[i]);
  }
  expectNear(total, expected);
}

TEST_P(SearchOperations, NoiseDecidesTheRankButNotTheProbability) {
  constexpr int kWords = 1103;
  const std::vector<RandomStream> streams{{1}, {2}};
  const AddGumbelNoise op{random(2, kWords + 1, 3).columnRange(0, kWords), 2, put(streams),
                          blank(2, kWords)};
  backend->launch(op);
  const Doubles x = get(op.logits);
  const Doubles noisy = get(op.out);
  for (int i = 0; i < 2 * kWords; ++i) {
    const std::uint32_t bits = randomBlock(streams[i / kWords], i % kWords / 4).v[i % kWords % 4];
    const double chanceOfMore = -std::expm1(-std::exp(x[i] / 2 - noisy[i]));
    ASSERT_NEAR(chanceOfMore / ((bits + 0.5) * 0x1p-32), 1, 1e-4) << i;
  }
  const RankedWord drawn = rank(op.logits, {}, 1, op.out)[0];
  EXPECT_EQ(drawn.word, std::max_element(noisy.begin(), noisy.begin() + kWords) - noisy.begin());
  EXPECT_NEAR(drawn.logProbability, std::log(softmax({&x[0], &x[kWords]})[drawn.word]), 1e-5);
}

TEST_P(SearchOperations, EqualLogitsAndNaNsRankTheLowestWordFirst) {
  for (const Matrix& logits : {Matrix{put(std::vector<float>(300, -2)), 1, 300}, blank(1, 300)}) {
    const std::vector<RankedWord> ranked = rank(logits, {}, 3);
    for (int i = 0; i < 3; ++i) EXPECT_EQ(ranked[i].word, i);
  }
}

}  // namespace
}  // namespace fermata::kernels
