// This file runs the dropout, residual additions and layer norms between the model's blocks.

#pragma once

#include <string>
#include <vector>

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// The steps before or after a block, in Marian's notation: d for dropout, a to add the residual,
/// and n for layer norm. Each may appear at most once.
struct SublayerSteps {
  /// The norm's tensors are PREFIX_ln_scaleSUFFIX and PREFIX_ln_biasSUFFIX.
  SublayerSteps(LayerContext& context, std::string steps, const std::string& prefix,
                const std::string& suffix);

  std::string letters;
  DropoutSite dropout;
  const Parameter* scale = nullptr;
  const Parameter* shift = nullptr;
};

/// Everything between two blocks: the first block's last bias, the steps after the first block, and
/// the steps before the second. The second block's residual branches off between those two sets.
///
/// The steps are fused into as few operations as possible. Post-norm, with "dan" and "", and
/// pre-norm, with "da" and "n", each take one `AddAndNorm`.
class ResidualConnection {
 public:
  /// Says what follows the second set of steps. At the top of a stack, "a" adds the embeddings.
  enum class Next { Block, Top };

  ResidualConnection(const SublayerSteps& after, const SublayerSteps& before, Next next);

  /// The matrices that skip the blocks: activations in the forward pass, and their gradients in the
  /// backward pass.
  struct Bypass {
    Matrix residual;
    Matrix embedded;  ///< This is null unless the top of the stack adds the embeddings.
    /// In the backward pass, whether `residual` holds a gradient not yet added to the main one.
    bool pending = false;
  };

  /// Runs the steps. It may overwrite `x`, unless `x` is `bypass.embedded`. `bias` may be null.
  Matrix forward(const Pass& pass, Matrix x, const Parameter* bias, Bypass& bypass);
  /// Returns the gradient of x, which may be stored in `dy` or in `bypass`.
  Matrix backward(const Pass& pass, Matrix dy, const Parameter* bias, Bypass& bypass) const;

  /// Whether the next block's input is also its residual. That block can then add its input's
  /// gradient directly to the residual's.
  bool outputIsResidual() const { return stages_.back().branch == Branch::AtOutput; }

 private:
  enum class Addend { None, Residual, Embedded };
  enum class Branch { None, BeforeNorm, AtOutput };

  /// One fused operation: dropout, an addition and a norm, in that order. Each is optional.
  struct Stage {
    DropoutSite dropout{};
    Addend addend = Addend::None;
    const Parameter* scale = nullptr;
    const Parameter* shift = nullptr;
    Branch branch = Branch::None;  // Where the next residual branches off.
    // The last pass's operation. Without a norm, only its `firstHalf` is used.
    kernels::AddAndNorm op{};
  };

  void append(const SublayerSteps& steps, Addend addend);
  static Matrix addendOf(const Stage& stage, const Bypass& bypass);
  static Matrix backwardThrough(const Stage& stage, const Pass& pass, Matrix dy, float* dBias,
                                Bypass& bypass);

  std::vector<Stage> stages_{1};
};

}  // namespace fermata::trainer
