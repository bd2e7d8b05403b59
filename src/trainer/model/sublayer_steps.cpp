#include "trainer/model/sublayer_steps.hpp"

#include <utility>

namespace fermata::trainer {

SublayerSteps::SublayerSteps(Blueprint& blueprint, std::string steps, const std::string& prefix,
                             const std::string& suffix)
    : steps_(std::move(steps)),
      dropout_(blueprint.newDropoutSite(blueprint.regularisation.dropout)) {
  if (dropout_.threshold == 0) std::erase(steps_, 'd');
  if (steps_.find('n') == std::string::npos) return;
  const int width = blueprint.config.width;
  scale_ = &blueprint.parameters.declare(prefix + "_ln_scale" + suffix, 1, width, Initial::Ones);
  bias_ = &blueprint.parameters.declare(prefix + "_ln_bias" + suffix, 1, width, Initial::Zeros);
}

kernels::Dropout SublayerSteps::dropoutOf(const Pass& pass, const Matrix& x) const {
  return pass.dropout(dropout_, pass.rowsBefore * x.cols);
}

Matrix SublayerSteps::run(const Pass& pass, Matrix x, const Matrix& residual, bool spare) {
  for (std::string_view rest = steps_; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.front() == 'n') {
      norm_ = {x, scale_->value.data, bias_->value.data, pass.arena.matrix(x.rows, 2),
               pass.arena.like(x)};
      pass.backend.launch(norm_);
      x = norm_.out;
    } else {
      const bool drop = rest.front() == 'd';
      if (rest.starts_with("da")) rest.remove_prefix(1);  // One operation does both.
      const Matrix y = spare ? x : pass.arena.like(x);
      pass.backend.launch(kernels::DropAndAdd{x, drop ? dropoutOf(pass, x) : kernels::Dropout{},
                                              rest.front() == 'a' ? residual.data : nullptr, y});
      x = y;
    }
    spare = true;  // No backward pass reads a step's result.
  }
  return x;
}

SublayerSteps::Gradients SublayerSteps::backward(const Pass& pass, const Matrix& dy) const {
  Gradients gradients{.x = dy};
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (*step == 'n') {
      const Matrix dx = pass.arena.like(dy);
      pass.backend.launch(kernels::LayerNormBackward{norm_, gradients.x, dx, scale_->gradient.data,
                                                     bias_->gradient.data,
                                                     pass.training->marianNormGradient});
      gradients.x = dx;
    } else if (*step == 'd') {
      const Matrix dx = pass.arena.like(dy);
      pass.backend.launch(kernels::DropAndAdd{gradients.x, dropoutOf(pass, dx), nullptr, dx});
      gradients.x = dx;
    } else {
      gradients.residual = gradients.x;
    }
  }
  return gradients;
}

}  // namespace fermata::trainer
