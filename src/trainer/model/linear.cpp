#include "trainer/model/linear.hpp"

namespace fermata::trainer {

using kernels::Matmul;

Linear::Linear(LayerContext& context, const std::string& prefix, std::string_view suffixes, int in,
               int out, Bias bias)
    : out_(out), bias_(bias) {
  Parameters& parameters = context.parameters;
  const std::string weights = prefix + "_W";
  const std::string biases = prefix + "_b";
  const Placement ofWeights{.gradientIsSet = !context.tiesLayers,
                            .joinedAs = weights + std::string(suffixes)};
  const Placement ofBiases{.joinedAs = biases + std::string(suffixes)};
  for (const char suffix : suffixes) {
    parts_.push_back({&parameters.declare(weights + suffix, in, out, Initial::Glorot, ofWeights),
                      &parameters.declare(biases + suffix, 1, out, Initial::Zeros, ofBiases)});
  }
}

Linear::Linear(LayerContext& context, std::initializer_list<std::string> weights, int in, int out)
    : out_(out), bias_(Bias::LeftToNextOperation) {
  const Placement placement{.gradientIsSet = !context.tiesLayers, .joinedAs = *weights.begin()};
  for (const std::string& name : weights)
    parts_.push_back({&context.parameters.declare(name, in, out, Initial::Glorot, placement)});
}

// Only the rounded weights are stored side by side, so only bfloat16 can use a single product. The
// float32 weights are in the saved layout.
template <class Use>
void Linear::forProducts(const Matrix& y, std::size_t firstPart, Use use) const {
  const int step = y.type == kernels::Type::Bfloat16 ? y.cols : out_;
  for (int col = 0; col < y.cols; col += step)
    use(parts_[firstPart + col / out_], y.columnRange(col, step));
}

Matrix Linear::forward(const Pass& pass, const Matrix& x) const {
  const Matrix y = pass.arena.matrix(x.rows, out_ * static_cast<int>(parts_.size()), x.type);
  project(pass, x, y);
  return y;
}

void Linear::project(const Pass& pass, const Matrix& x, const Matrix& y,
                     std::size_t firstPart) const {
  forProducts(y, firstPart, [&](const Part& part, const Matrix& columns) {
    pass.backend.launch(
        Matmul{.a = x,
               .b = part.weight->operand.columnRange(0, columns.cols),
               .c = columns,
               .bias = bias_ == Bias::InProduct ? part.bias->operand.data : nullptr});
  });
}

void Linear::backward(const Pass& pass, const Matrix& x, const Matrix& dy, const Matrix& dx,
                      bool accumulate) const {
  forProducts(dy, 0, [&](const Part& part, const Matrix& columns) {
    const Matrix weight = part.weight->operand.columnRange(0, columns.cols);
    const Matrix dWeight = part.weight->gradient.columnRange(0, columns.cols);
    pass.backend.launch(kernels::MatmulPair{
        {.a = x,
         .b = columns,
         .c = dWeight,
         .transposeA = true,
         .accumulate = !pass.firstMicroBatch || !part.weight->placement.gradientIsSet},
        {.a = columns, .b = weight, .c = dx, .transposeB = true, .accumulate = accumulate}});
    accumulate = true;
  });
}

}  // namespace fermata::trainer
