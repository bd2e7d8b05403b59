#include "trainer/model/linear.hpp"

namespace fermata::trainer {

using kernels::Matmul;

Linear::Linear(Blueprint& blueprint, const std::string& prefix, const std::string& suffix, int in,
               int out)
    : weight_(blueprint.parameters.declare(prefix + "_W" + suffix, in, out, Initial::Glorot)),
      bias_(blueprint.parameters.declare(prefix + "_b" + suffix, 1, out, Initial::Zeros)) {}

Matrix Linear::forward(const Pass& pass, const Matrix& x) {
  x_ = x;
  const Matrix y = pass.arena.matrix(x.rows, weight_.value.cols);
  project(pass, x, y);
  return y;
}

void Linear::project(const Pass& pass, const Matrix& x, const Matrix& y) const {
  pass.backend.launch(Matmul{.a = x, .b = weight_.value, .c = y, .bias = bias_.value.data});
}

Matrix Linear::backward(const Pass& pass, const Matrix& dy) const {
  const Matrix dx = pass.arena.like(x_);
  backward(pass, x_, dy, dx);
  return dx;
}

void Linear::backwardAdding(const Pass& pass, const Matrix& dy, const Matrix& dx) const {
  backward(pass, x_, dy, dx, /*accumulate=*/true);
}

void Linear::backward(const Pass& pass, const Matrix& x, const Matrix& dy, const Matrix& dx,
                      bool accumulate) const {
  pass.backend.launch(kernels::AddRows{dy, bias_.gradient.data});
  pass.backend.launch(kernels::MatmulPair{
      {.a = x, .b = dy, .c = weight_.gradient, .transposeA = true, .accumulate = !pass.firstSlice},
      {.a = dy, .b = weight_.value, .c = dx, .transposeB = true, .accumulate = accumulate}});
}

}  // namespace fermata::trainer
