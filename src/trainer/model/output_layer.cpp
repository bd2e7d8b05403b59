#include "trainer/model/output_layer.hpp"

#include <algorithm>

namespace fermata::trainer {

using kernels::Matmul;

Output::Output(LayerContext& context, const Parameter& targetEmbeddings)
    : weight_(context.parameters.declare(
          context.config.tieOutput || context.config.tieAll ? targetEmbeddings.name
                                                            : "decoder_ff_logit_out_Wt",
          context.config.targetVocabulary, context.config.width, Initial::Embedding,
          // The backward pass starts here, so this layer sets a tied gradient before any embedding
          // adds to it.
          {.gradientIsSet = true, .paddedRows = strideOfLogits(context.config.targetVocabulary)})),
      bias_(context.parameters.declare("decoder_ff_logit_out_b", 1, weight_.value.rows,
                                       Initial::Zeros,
                                       {.paddedCols = weight_.placement.paddedRows})),
      smoothing_(static_cast<float>(context.regularisation.labelSmoothing)) {}

Matrix Output::project(kernels::Backend& backend, const Matrix& y, const Matrix& room) const {
  // The saved layout pads the bias as far as the compute layout does, so either copy will do.
  const void* bias = room.type == kernels::Type::Float32 ? bias_.value.data : bias_.operand.data;
  const Matrix logits = room.rowRange(0, y.rows).columnRange(0, weight_.operand.rows);
  backend.launch(
      Matmul{.a = y, .b = weight_.operand, .c = logits, .transposeB = true, .bias = bias});
  return logits;
}

template <class Use>
void Output::forLogits(const Pass& pass, const Matrix& y, Use use) const {
  const kernels::Type type = pass.training ? pass.precision : kernels::Type::Float32;
  const int step = rowsAtOnce(y.rows, type);
  const Arena::Scope scope(pass.arena);
  const Matrix room = pass.arena.matrix(step, strideOfLogits(weight_.value.rows), type);
  for (int first = 0; first < y.rows; first += step)
    use(first, project(pass.backend, y.rowRange(first, std::min(step, y.rows - first)), room));
}

Matrix Output::lossAndGradient(const Pass& pass, const Matrix& y, const std::int32_t* labels,
                               const float* weights, double* loss) const {
  const Matrix dy = pass.arena.like(y);
  auto* losses = pass.arena.array<float>(y.rows);
  forLogits(pass, y, [&](int first, const Matrix& logits) {
    pass.backend.launch(kernels::CrossEntropy{logits, weight_.value.rows, labels + first,
                                              smoothing_, losses + first, bias_.gradient.floats(),
                                              weights != nullptr ? weights + first : nullptr});
    const Matrix& dLogits = logits;
    const Matrix x = y.rowRange(first, logits.rows);
    pass.backend.launch(Matmul{.a = dLogits,
                               .b = x,
                               .c = weight_.gradient,
                               .transposeA = true,
                               .accumulate = first > 0 || !pass.firstMicroBatch});
    pass.backend.launch(
        Matmul{.a = dLogits, .b = weight_.operand, .c = dy.rowRange(first, x.rows)});
  });
  pass.backend.launch(kernels::AddTotal{losses, static_cast<std::size_t>(y.rows), false, loss});
  return dy;
}

float* Output::tokenLosses(const Pass& pass, const Matrix& y, const std::int32_t* labels) const {
  auto* losses = pass.arena.array<float>(y.rows);
  forLogits(pass, y, [&](int first, const Matrix& logits) {
    pass.backend.launch(
        kernels::CrossEntropy{logits, weight_.value.rows, labels + first, 0, losses + first});
  });
  return losses;
}

}  // namespace fermata::trainer
