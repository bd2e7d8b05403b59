#pragma once

#include <string>
#include <vector>

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// The steps before or after a block, spelt as Marian spells them: d for dropout, a to add the
/// residual, and n for layer norm, each at most once.
struct SublayerSteps {
  /// The norm's tensors are PREFIX_ln_scaleSUFFIX and PREFIX_ln_biasSUFFIX.
  SublayerSteps(LayerContext& context, std::string steps, const std::string& prefix,
                const std::string& suffix);

  std::string messages;
  DropoutSite dropout;
  const Parameter* scale = nullptr;
  const Parameter* shift = nullptr;
};

/// All that lies between two blocks: the first one's last bias, the steps after it, and the steps
/// before the second. The second one's residual branches off between those two sets of steps.
///
/// It runs them in as few operations as it can. Post-norm, with "dan" and "", and pre-norm, with
/// "da" and "n", each take one `AddAndNorm`.
class ResidualConnection {
 public:
  /// What the second set of steps leads to. On top of a stack, its "a" adds the embeddings.
  enum class Next { Block, Top };

  ResidualConnection(const SublayerSteps& after, const SublayerSteps& before, Next next);

  /// What passes the blocks by: activations on the way up, and their gradients on the way down.
  struct Bypass {
    Matrix residual;
    Matrix embedded;  ///< Null unless the top adds them.
    /// On the way down: whether `residual` holds a gradient that has yet to join the main one.
    bool pending = false;
  };

  /// It may overwrite `x`, unless that is `bypass.embedded`. `bias` may be null.
  Matrix forward(const Pass& pass, Matrix x, const Parameter* bias, Bypass& bypass);
  /// Returns the gradient of x, which may lie in `dy` or in `bypass`.
  Matrix backward(const Pass& pass, Matrix dy, const Parameter* bias, Bypass& bypass) const;

  /// Whether the next block's input is its residual too. The block can then add its gradient to the
  /// residual's as it makes it.
  bool outputIsResidual() const { return stages_.back().branch == Branch::AtOutput; }

 private:
  enum class Addend { None, Residual, Embedded };
  enum class Branch { None, BeforeNorm, AtOutput };

  /// Any of dropout, an addition and a norm, in that order. It is one operation.
  struct Stage {
    DropoutSite dropout{};
    Addend addend = Addend::None;
    const Parameter* scale = nullptr;
    const Parameter* shift = nullptr;
    Branch branch = Branch::None;  // Where the next residual leaves it.
    kernels::AddAndNorm op{};      // Of the last pass. Without a norm, only its first half counts.
  };

  void append(const SublayerSteps& steps, Addend addend);
  static Matrix addendOf(const Stage& stage, const Bypass& bypass);
  static Matrix backwardThrough(const Stage& stage, const Pass& pass, Matrix dy, float* dBias,
                                Bypass& bypass);

  std::vector<Stage> stages_{1};
};

}  // namespace fermata::trainer
