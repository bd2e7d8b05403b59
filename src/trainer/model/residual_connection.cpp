#include "trainer/model/residual_connection.hpp"

#include <utility>

namespace fermata::trainer {

SublayerSteps::SublayerSteps(LayerContext& context, std::string steps, const std::string& prefix,
                             const std::string& suffix)
    : letters(std::move(steps)), dropout(context.newDropoutSite(context.regularisation.dropout)) {
  if (dropout.threshold == 0) std::erase(letters, 'd');
  if (letters.find('n') == std::string::npos) return;
  const int width = context.config.width;
  scale = &context.parameters.declare(prefix + "_ln_scale" + suffix, 1, width, Initial::Ones);
  shift = &context.parameters.declare(prefix + "_ln_bias" + suffix, 1, width, Initial::Zeros);
}

ResidualConnection::ResidualConnection(const SublayerSteps& after, const SublayerSteps& before,
                                       Next next) {
  append(after, Addend::Residual);
  if (next == Next::Block) stages_.back().branch = Branch::AtOutput;
  append(before, Addend::Embedded);
}

void ResidualConnection::append(const SublayerSteps& steps, Addend addend) {
  for (const char letter : steps.letters) {
    const Stage& last = stages_.back();
    const bool takesNorm = last.scale == nullptr;
    const bool takesAddend =
        takesNorm && last.addend == Addend::None && last.branch == Branch::None;
    const bool takesDropout = takesAddend && last.dropout.threshold == 0;
    if (!(letter == 'n' ? takesNorm : letter == 'a' ? takesAddend : takesDropout))
      stages_.emplace_back();

    Stage& stage = stages_.back();
    if (letter == 'd') {
      stage.dropout = steps.dropout;
    } else if (letter == 'a') {
      stage.addend = addend;
    } else {
      stage.scale = steps.scale;
      stage.shift = steps.shift;
      if (stage.branch == Branch::AtOutput) stage.branch = Branch::BeforeNorm;
    }
  }
}

Matrix ResidualConnection::addendOf(const Stage& stage, const Bypass& bypass) {
  if (stage.addend == Addend::None) return {};
  return stage.addend == Addend::Residual ? bypass.residual : bypass.embedded;
}

Matrix ResidualConnection::forward(const Pass& pass, Matrix x, const Parameter* bias,
                                   Bypass& bypass) {
  for (Stage& stage : stages_) {
    kernels::AddAndNorm& op = stage.op;
    op = {.in = x,
          .bias = bias != nullptr ? std::exchange(bias, nullptr)->value.floats() : nullptr,
          .dropout = pass.dropout(stage.dropout, pass.rowsBefore * x.cols),
          .residual = addendOf(stage, bypass),
          .sum = x};
    const bool isNeededLater = x.data == bypass.residual.data || x.data == bypass.embedded.data;
    const bool changes = !op.firstHalf().isIdentity();
    if (changes && isNeededLater) op.sum = pass.arena.like(x);

    x = op.sum;
    if (stage.scale != nullptr) {
      op.scale = stage.scale->value.floats();
      op.shift = stage.shift->value.floats();
      op.moments = pass.arena.array<kernels::AddAndNorm::Moments>(x.rows);
      x = op.out = pass.arena.like(x);
      pass.backend.launch(op);
    } else if (changes) {
      pass.backend.launch(op.firstHalf());
    }
    if (stage.branch != Branch::None)
      bypass.residual = stage.branch == Branch::AtOutput ? x : op.sum;
  }
  return x;
}

Matrix ResidualConnection::backward(const Pass& pass, Matrix dy, const Parameter* bias,
                                    Bypass& bypass) const {
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
    if (stage->branch == Branch::AtOutput && std::exchange(bypass.pending, false)) {
      pass.backend.launch(
          kernels::DropAndAdd{.in = bypass.residual, .addend = dy, .out = bypass.residual});
      dy = bypass.residual;
    }
    const bool addsBias = stage->op.bias != nullptr;
    dy = backwardThrough(*stage, pass, dy, addsBias ? bias->gradient.floats() : nullptr, bypass);
    if (stage->addend == Addend::Residual) bypass.pending = true;
  }
  return dy;
}

/// The addend has the same gradient as the sum, so the sum's gradient is written directly to the
/// place where `bypass` keeps the addend's.
Matrix ResidualConnection::backwardThrough(const Stage& stage, const Pass& pass, Matrix dy,
                                           float* dBias, Bypass& bypass) {
  const kernels::AddAndNorm& op = stage.op;
  const Matrix dAddend = addendOf(stage, bypass);
  const Matrix dIn = op.dropout.active() ? pass.arena.like(dy) : Matrix{};
  if (stage.scale != nullptr) {
    const bool joins = stage.branch == Branch::BeforeNorm && std::exchange(bypass.pending, false);
    const Matrix dSum = dAddend.data != nullptr ? dAddend : pass.arena.like(dy);
    pass.backend.launch(kernels::AddAndNormBackward{
        op, dy, joins ? bypass.residual : Matrix{}, dSum, dIn, stage.scale->gradient.floats(),
        stage.shift->gradient.floats(), dBias, pass.training->marianNormGradient});
    return dIn.data != nullptr ? dIn : dSum;
  }
  if (dAddend.data != nullptr && dAddend.data != dy.data)
    pass.backend.launch(kernels::copyOf(dy, dAddend));
  if (dIn.data != nullptr) {
    pass.backend.launch(kernels::DropAndAdd{.in = dy, .dropout = op.dropout, .out = dIn});
    dy = dIn;
  }
  if (dBias != nullptr) pass.backend.launch(kernels::AddRows{dy, dBias});
  return dy;
}

}  // namespace fermata::trainer
