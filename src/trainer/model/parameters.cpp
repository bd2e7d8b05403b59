#include "trainer/model/parameters.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "trainer/model/compute_layout.hpp"

namespace fermata::trainer {

const Parameter& Parameters::declare(const std::string& name, int rows, int cols, Initial initial,
                                     const Placement& placement) {
  const auto [entry, isNew] = byName_.try_emplace(
      name, Parameter{.name = name, .value = {nullptr, rows, cols}, .initial = initial});
  if (isNew) declared_.push_back(&entry->second);
  entry->second.placement = placement;
  return entry->second;
}

void Parameters::allocate(bool withGradients) {
  std::size_t total = 0;
  for (auto& [name, parameter] : byName_) {
    parameter.offset = total;
    total += kernels::roundUpTo(parameter.value.size(), kPadding);
  }
  values_ = {backend_, total};
  pointAt(values());
  const bool rounds = precision_ == kernels::Type::Bfloat16;
  if (!withGradients && !rounds) return;

  const ComputeLayout layout(declared_);
  summedSize_ = layout.summedSize;
  tiles_ = {backend_, layout.tiles.size()};
  backend_.upload(std::as_bytes(std::span(layout.tiles)), tiles_.data());
  if (withGradients) {
    gradients_ = {backend_, layout.size};
    backend_.launch(kernels::Zero{gradients(), layout.size});
  }
  if (rounds) {
    rounded_ = {backend_, layout.size};
    backend_.launch(kernels::Zero{rounded_.data(), layout.size});
  }
  for (std::size_t i = 0; i < declared_.size(); ++i) {
    Parameter& tensor = *declared_[i];
    const auto [offset, stride, panel] = layout.places[i];
    tensor.computeOffset = offset;
    tensor.panel = panel;
    if (rounds) {
      tensor.operand = {
          rounded_.data() + offset, std::max(tensor.value.rows, tensor.placement.paddedRows),
          std::max(tensor.value.cols, tensor.placement.paddedCols), stride, precision_};
    }
    if (withGradients)
      tensor.gradient = {gradients() + offset, tensor.operand.rows, tensor.operand.cols, stride};
  }
}

void Parameters::pointAt(const float* weights) {
  if (std::exchange(inUse_, weights) != weights) operandsAreStale_ = true;
  for (auto& [name, parameter] : byName_) {
    // Passes only read the weights.
    parameter.value.data = const_cast<float*>(weights) + parameter.offset;
    if (precision_ == kernels::Type::Float32) parameter.operand = parameter.value;
  }
}

void Parameters::refreshOperands() {
  if (precision_ == kernels::Type::Bfloat16 && operandsAreStale_)
    backend_.launch(kernels::RoundWeights{tiles(), inUse_, rounded_.data()});
  operandsAreStale_ = false;
}

void Parameters::update(kernels::Adam adam) {
  adam.tiles = tiles();
  adam.gradients = gradients();
  adam.weights = values_.data();
  adam.rounded = rounded_.data();
  backend_.launch(adam);
}

void Parameters::beginGradients(float* array) {
  for (Parameter* tensor : declared_) tensor->gradient.data = array + tensor->computeOffset;
  backend_.launch(kernels::Zero{array, summedSize_});
}

GradientRange Parameters::setGradientsOf(std::size_t first, std::size_t end) const {
  GradientRange range;
  for (std::size_t i = first; i < end; ++i) {
    if (!declared_[i]->placement.gradientIsSet) continue;
    const GradientRange& panel = declared_[i]->panel;
    range = {range.size() == 0 ? panel.begin : range.begin, std::max(range.end, panel.end)};
  }
  return range;
}

void Parameters::initialise(std::uint64_t seed) {
  backend_.launch(kernels::Zero{valuesToChange(), size()});
  kernels::RandomStream stream{seed, kernels::Purpose::InitialWeights};
  for (const auto& [name, parameter] : byName_) {
    const kernels::Matrix& value = parameter.value;
    const auto fillUniform = [&](double variance) {
      backend_.launch(
          kernels::FillUniform{value, static_cast<float>(std::sqrt(3 * variance)), stream});
    };
    switch (parameter.initial) {
      case Initial::Zeros: break;
      case Initial::Ones: {
        const std::vector<float> ones(value.size(), 1);
        backend_.upload(std::as_bytes(std::span(ones)), value.data);
        break;
      }
      case Initial::Glorot: fillUniform(2.0 / (value.rows + value.cols)); break;
      case Initial::Embedding: fillUniform(1.0 / value.cols); break;
    }
    ++stream.site;
  }
}

}  // namespace fermata::trainer
