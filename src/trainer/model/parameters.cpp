#include "trainer/model/parameters.hpp"

#include <cmath>
#include <vector>

namespace fermata::trainer {

const Parameter& Parameters::declare(const std::string& name, int rows, int cols, Initial initial) {
  const kernels::Matrix shape{nullptr, rows, cols};
  return byName_.try_emplace(name, Parameter{shape, shape, initial}).first->second;
}

void Parameters::allocate(bool withGradients) {
  std::size_t total = 0;
  for (auto& [name, parameter] : byName_) {
    parameter.offset = total;
    total += (parameter.value.size() + kPadding - 1) / kPadding * kPadding;
  }
  values_ = {backend_, total};
  pointAt(values());
  if (!withGradients) return;
  gradients_ = {backend_, total};
  for (auto& [name, parameter] : byName_) parameter.gradient.data = gradients() + parameter.offset;
}

void Parameters::pointAt(float* weights) {
  for (auto& [name, parameter] : byName_) parameter.value.data = weights + parameter.offset;
}

void Parameters::clearSummedGradients() {
  std::size_t begin = 0;
  const auto clearUpTo = [&](std::size_t end) {
    if (end > begin) backend_.launch(kernels::Zero{gradients() + begin, end - begin});
  };
  for (const auto& [name, parameter] : byName_) {
    if (parameter.initial != Initial::Glorot) continue;
    clearUpTo(parameter.offset);
    begin = parameter.offset + parameter.gradient.size();
  }
  clearUpTo(size());
}

void Parameters::initialise(std::uint64_t seed) {
  backend_.launch(kernels::Zero{values(), size()});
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
