#include "trainer/model/optimizer.hpp"

#include <algorithm>

namespace fermata::trainer {

Optimizer::Optimizer(Parameters& optimised, const OptimizerConfig& settings)
    : parameters(optimised), config(settings) {
  if (config.adam) {
    moment1 = {parameters.backend(), parameters.size()};
    moment2 = {parameters.backend(), parameters.size()};
  }
  if (smooths()) average = {parameters.backend(), parameters.size()};
  if (config.quantizer.bits > 0) quantizer.emplace(parameters, config.quantizer);
}

void Optimizer::reset() {
  if (quantizer) quantizer->reset();
  resetMoments();
  resetAverage();
}

void Optimizer::resetMoments() {
  corrections = {};
  if (!config.adam) return;
  parameters.backend().launch(kernels::Zero{moment1.data(), moment1.size()});
  parameters.backend().launch(kernels::Zero{moment2.data(), moment2.size()});
}

void Optimizer::resetAverage() {
  if (!smooths()) return;
  parameters.backend().launch(
      kernels::copyOf(Parameters::asMatrix(parameters.valuesToChange(), parameters.size()),
                      Parameters::asMatrix(average.data(), parameters.size())));
}

void Optimizer::apply(const Step& step, double gradientNorm) {
  corrections[0] = config.beta1 * corrections[0] + (1 - config.beta1);
  corrections[1] = config.beta2 * corrections[1] + (1 - config.beta2);
  const bool clip = config.clipNorm > 0 && gradientNorm > config.clipNorm;
  // Early on, the average follows the weights closely, so that it forgets the random start.
  const auto t = static_cast<double>(step.update);
  const double averaging = std::max(config.smoothing, 1 - (t + 1) / (t + 10));

  const auto single = [](double value) { return static_cast<float>(value); };
  const kernels::AdamFactors factors{
      .gradientScale = single(clip ? config.clipNorm / gradientNorm : 1),
      .learningRate = single(step.learningRate),
      .beta1 = single(config.beta1),
      .beta2 = single(config.beta2),
      .epsilon = single(config.epsilon),
      .correction1 = single(corrections[0]),
      .correction2 = single(corrections[1]),
      .averaging = single(averaging)};
  parameters.update({.moment1 = moment1.data(),
                     .moment2 = moment2.data(),
                     .average = average.data(),
                     .factors = factors});
  if (quantizer) quantizer->apply();
}

}  // namespace fermata::trainer
