#include "trainer/model/output.hpp"

#include <algorithm>

namespace fermata::trainer {

using kernels::Matmul;

Output::Output(Blueprint& blueprint, const Parameter& targetEmbeddings)
    : weight_(blueprint.config.tieOutput || blueprint.config.tieAll
                  ? targetEmbeddings
                  : blueprint.parameters.declare("decoder_ff_logit_out_Wt",
                                                 blueprint.config.targetVocabulary,
                                                 blueprint.config.width, Initial::Embedding)),
      bias_(blueprint.parameters.declare("decoder_ff_logit_out_b", 1,
                                         blueprint.config.targetVocabulary, Initial::Zeros)),
      smoothing_(static_cast<float>(blueprint.regularisation.labelSmoothing)) {}

template <class Use>
void Output::forLogits(const Pass& pass, const Matrix& y, Use use) const {
  const int rounds = (y.rows + kMostRows - 1) / kMostRows;
  const int step = (y.rows + rounds - 1) / rounds;
  const Arena::Scope scope(pass.arena);
  const Matrix room = pass.arena.matrix(step, weight_.value.rows);
  for (int first = 0; first < y.rows; first += step) {
    const Matrix x = y.rowRange(first, std::min(step, y.rows - first));
    const Matrix logits = room.rowRange(0, x.rows);
    pass.backend.launch(Matmul{
        .a = x, .b = weight_.value, .c = logits, .transposeB = true, .bias = bias_.value.data});
    use(first, logits);
  }
}

Matrix Output::lossAndGradient(const Pass& pass, const Matrix& y, const std::int32_t* labels,
                               double* loss) const {
  const Matrix dy = pass.arena.like(y);
  auto* losses = pass.arena.array<float>(y.rows);
  forLogits(pass, y, [&](int first, const Matrix& logits) {
    pass.backend.launch(kernels::CrossEntropy{logits, labels + first, smoothing_, losses + first});

    const Matrix& dLogits = logits;
    const Matrix x = y.rowRange(first, logits.rows);
    pass.backend.launch(kernels::AddRows{dLogits, bias_.gradient.data});
    pass.backend.launch(Matmul{
        .a = dLogits, .b = x, .c = weight_.gradient, .transposeA = true, .accumulate = true});
    pass.backend.launch(Matmul{.a = dLogits, .b = weight_.value, .c = dy.rowRange(first, x.rows)});
  });
  pass.backend.launch(kernels::AddTotal{losses, static_cast<std::size_t>(y.rows), false, loss});
  return dy;
}

float* Output::surprisals(const Pass& pass, const Matrix& y, const std::int32_t* labels) const {
  auto* losses = pass.arena.array<float>(y.rows);
  forLogits(pass, y, [&](int first, const Matrix& logits) {
    pass.backend.launch(kernels::CrossEntropy{logits, labels + first, 0, losses + first});
  });
  return losses;
}

kernels::RankedWord* Output::rank(const Pass& pass, const Matrix& y, std::int32_t banned,
                                  int count) const {
  const std::size_t stride = count;
  auto* ranked = pass.arena.array<kernels::RankedWord>(y.rows * stride);
  forLogits(pass, y, [&](int first, const Matrix& logits) {
    pass.backend.launch(kernels::RankWords{logits, banned, count, ranked + first * stride});
  });
  return ranked;
}

}  // namespace fermata::trainer
