#include "trainer/model/process.hpp"

#include <utility>

namespace fermata::trainer {

Process::Process(Blueprint& blueprint, std::string steps, const std::string& prefix,
                 const std::string& suffix)
    : steps_(std::move(steps)),
      dropout_(blueprint.newDropoutSite(blueprint.regularisation.dropout)) {
  if (dropout_.threshold == 0) std::erase(steps_, 'd');
  if (steps_.find('n') == std::string::npos) return;
  const int width = blueprint.config.width;
  scale_ = &blueprint.parameters.declare(prefix + "_ln_scale" + suffix, 1, width, Initial::Ones);
  bias_ = &blueprint.parameters.declare(prefix + "_ln_bias" + suffix, 1, width, Initial::Zeros);
}

Matrix Process::dropAndAdd(const Pass& pass, const Matrix& x, bool drop,
                           const float* addend) const {
  const Matrix y = pass.arena.like(x);
  const auto dropout = drop ? pass.dropout(dropout_, pass.rowsBefore * x.cols) : kernels::Dropout{};
  pass.backend.launch(kernels::DropAndAdd{x, dropout, addend, y});
  return y;
}

Matrix Process::forward(const Pass& pass, Matrix x, const Matrix& residual) {
  for (std::string_view rest = steps_; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.front() == 'n') {
      norm_ = {x, scale_->value.data, bias_->value.data, pass.arena.matrix(x.rows, 2),
               pass.arena.like(x)};
      pass.backend.launch(norm_);
      x = norm_.out;
    } else {
      const bool drop = rest.front() == 'd';
      if (rest.starts_with("da")) rest.remove_prefix(1);  // One operation does both.
      x = dropAndAdd(pass, x, drop, rest.front() == 'a' ? residual.data : nullptr);
    }
  }
  return x;
}

Process::Gradients Process::backward(const Pass& pass, const Matrix& dy) const {
  Gradients gradients{.x = dy};
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (*step == 'n') {
      const Matrix dx = pass.arena.like(dy);
      pass.backend.launch(kernels::LayerNormBackward{norm_, gradients.x, dx, scale_->gradient.data,
                                                     bias_->gradient.data,
                                                     pass.training->marianNormGradient});
      gradients.x = dx;
    } else if (*step == 'd') {
      gradients.x = dropAndAdd(pass, gradients.x, /*drop=*/true, nullptr);
    } else {
      gradients.residual = gradients.x;
    }
  }
  return gradients;
}

}  // namespace fermata::trainer
