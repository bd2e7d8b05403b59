// These tests compare attention with a plain reference in double precision.
#include "kernels/kernel_fixture.hpp"

namespace fermata::kernels {
namespace {

struct AttentionReference {
  static constexpr int kHeads = 2;

  int width() const { return kHeads * headWidth; }

  Doubles operator()() const {
    Doubles out(q.size());
    std::size_t element = 0;
    for (std::size_t s = 0; s + 1 < queryStarts.size(); ++s) {
      for (int column = 0; column < width(); column += headWidth) {
        for (int query = queryStarts[s]; query < queryStarts[s + 1]; ++query) {
          const Doubles weights = softmax(scores(s, query, column));
          for (int key = keyStarts[s]; key < keyStarts[s + 1]; ++key) {
            const double kept = weights[key - keyStarts[s]] * dropout.factorAt(element++);
            for (int c = column; c < column + headWidth; ++c)
              out[query * width() + c] += kept * v[key * width() + c];
          }
        }
      }
    }
    return out;
  }

  Doubles scores(std::size_t sentence, int query, int column) const {
    Doubles row;
    for (int key = keyStarts[sentence]; key < keyStarts[sentence + 1]; ++key) {
      double dot = 0;
      for (int c = column; c < column + headWidth; ++c)
        dot += q[query * width() + c] * k[key * width() + c];
      row.push_back(causal && key > query ? -1e30 : dot / std::sqrt(headWidth));
    }
    return row;
  }

  int headWidth;
  bool causal;
  Dropout dropout;
  std::vector<std::int32_t> queryStarts{0}, keyStarts{0};
  Doubles q, k, v;
};

class Attention : public Device {
 protected:
  struct Lengths {
    int queries, keys;
  };

  void check(AttentionReference reference, const std::vector<Lengths>& sentences) {
    std::vector<std::int32_t> pairStarts{0};
    int longest = 0;
    for (const Lengths lengths : sentences) {
      const int keys = reference.causal ? lengths.queries : lengths.keys;
      reference.queryStarts.push_back(reference.queryStarts.back() + lengths.queries);
      reference.keyStarts.push_back(reference.keyStarts.back() + keys);
      longest = std::max({longest, lengths.queries, keys});
      pairStarts.push_back(pairStarts.back() + lengths.queries * keys);
    }
    const int queries = reference.queryStarts.back();
    const int keys = reference.keyStarts.back();
    // As in the model, the keys are stored beside the values.
    const int width = reference.width();
    const Matrix keyValues = activations(keys, 2 * width, 1.5F);
    const Matrix dKeyValues = blankActivations(keys, 2 * width);
    const auto perPair = [&] {
      return inBfloat16() ? nullptr : blank(AttentionReference::kHeads, pairStarts.back()).floats();
    };
    const Attend op{{static_cast<int>(sentences.size()), longest, put(reference.queryStarts),
                     put(reference.keyStarts), put(pairStarts), reference.causal},
                    AttentionReference::kHeads,
                    activations(queries, width + 8, 2).columnRange(8, width),
                    keyValues.columnRange(0, width),
                    keyValues.columnRange(width, width),
                    reference.dropout,
                    blankActivations(queries, width),
                    perPair(),
                    perPair(),
                    inBfloat16() ? blank(queries, AttentionReference::kHeads).floats() : nullptr};
    const Matrix dBias = constant(3, width, 1);
    AttendBackward back{op,
                        activations(queries, width),
                        blankActivations(queries, width),
                        dKeyValues.columnRange(0, width),
                        dKeyValues.columnRange(width, width),
                        dBias.row(0),
                        dBias.row(1),
                        dBias.row(2)};
    back.forward.scratch = perPair();
    reference.q = get(op.q);
    reference.k = get(op.k);
    reference.v = get(op.v);
    backend->launch(op);
    backend->launch(back);
    // In bfloat16 the softmax and its gradient are rounded too, for the tensor cores.
    expectNear(op.out, reference(), inBfloat16() ? 2 * kRounding : 2e-5);
    const double tolerance = inBfloat16() ? 3 * kRounding : 2e-5;
    expectGradient(get(back.dQ), std::ref(reference), reference.q, get(back.dOut), tolerance);
    expectGradient(get(back.dK), std::ref(reference), reference.k, get(back.dOut), tolerance);
    expectGradient(get(back.dV), std::ref(reference), reference.v, get(back.dOut), tolerance);
    expectSumsOfRows(dBias.rowRange(0, 1), back.dQ);
    expectSumsOfRows(dBias.rowRange(1, 1), back.dK);
    expectSumsOfRows(dBias.rowRange(2, 1), back.dV);
  }

  /// Returns a head width for the test. In bfloat16, it is rounded up to a supported width.
  static int head(int width) {
    return !inBfloat16() ? width : width <= 32 ? 32 : width <= 64 ? 64 : 128;
  }
  static Dropout dropout(double rate) { return Device::dropout(rate, /*onRows=*/false); }
};
FERMATA_IN_EACH_PRECISION(Attention);

TEST_P(Attention, AndItsGradientsOverPackedSentences) {
  for (const bool causal : {false, true}) {
    check({head(3), causal, dropout(0.25)}, {{1, 5}, {19, 1}, {3, 18}});
    check({head(1), causal, dropout(0)}, {{1, 1}});
    check({head(40), causal, dropout(0)}, {{49, 33}, {16, 17}});
  }
}

TEST_P(Attention, HasNoLimitOnLengths) {
  for (const bool causal : {false, true}) {
    check({head(37), causal, dropout(0.25)}, {{70, 33}, {1, 1}, {32, 100}, {2, 64}});
  }
  check({head(3), false, dropout(0)}, {{3, 300}, {270, 2}});
}

TEST_P(Attention, TakesMoreSentencesThanAGridIsDeep) {
  if (stride() > 1) GTEST_SKIP() << "it is slow here, unless FERMATA_THOROUGH is set";
  std::vector<Lengths> sentences(65'535, {1, 1});
  sentences.insert(sentences.end(), {{3, 2}, {1, 4}});
  check({head(1), false, dropout(0.25)}, sentences);
}

TEST_P(Attention, TakesWideHeads) {
  check({head(261), false, dropout(0)}, {{5, 3}});
  check({head(128), true, dropout(0.25)}, {{61, 61}});
}

}  // namespace
}  // namespace fermata::kernels
