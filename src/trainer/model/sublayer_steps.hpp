#pragma once

#include <string>

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// The steps around a sublayer, spelt as Marian spells them: d for dropout, a to add the residual,
/// and n for layer norm, each at most once.
class SublayerSteps {
 public:
  /// The norm's tensors are PREFIX_ln_scaleSUFFIX and PREFIX_ln_biasSUFFIX.
  SublayerSteps(Blueprint& blueprint, std::string steps, const std::string& prefix,
                const std::string& suffix);

  /// With no steps, this returns `x` itself.
  Matrix forward(const Pass& pass, Matrix x, const Matrix& residual = {}) {
    return run(pass, x, residual, false);
  }
  /// The same for an x that nothing else needs, which it may overwrite.
  Matrix consume(const Pass& pass, Matrix x, const Matrix& residual) {
    return run(pass, x, residual, true);
  }

  /// Either may be `dy` itself, or the other.
  struct Gradients {
    Matrix x;
    Matrix residual;  ///< Null if none was added.
  };
  Gradients backward(const Pass& pass, const Matrix& dy) const;

 private:
  Matrix run(const Pass& pass, Matrix x, const Matrix& residual, bool spare);
  kernels::Dropout dropoutOf(const Pass& pass, const Matrix& x) const;

  std::string steps_;
  DropoutSite dropout_;
  const Parameter* scale_ = nullptr;
  const Parameter* bias_ = nullptr;
  kernels::LayerNorm norm_{};
};

}  // namespace fermata::trainer
