#include "trainer/model/quantizer.hpp"

#include <algorithm>

namespace fermata::trainer {

Quantizer::Quantizer(Parameters& parameters, const QuantizerConfig& config)
    : parameters_(parameters),
      levels_(static_cast<float>((1 << (config.bits - 1)) - 1)),
      residuals_(parameters.backend(), parameters.size()) {
  constexpr std::size_t kStep = kernels::QuantizedPiece::kMaxPieceSize;
  std::vector<kernels::QuantizedPiece> pieces;
  for (const auto& [name, tensor] : parameters.byName()) {
    if (tensor.value.rows == 1 && !config.biases) continue;
    const std::size_t size = tensor.value.size();
    const auto first = static_cast<int>(pieces.size());
    for (std::size_t done = 0; done < size; done += kStep) {
      pieces.push_back({tensor.offset + done, static_cast<int>(std::min(kStep, size - done)), first,
                        static_cast<int>((size + kStep - 1) / kStep)});
    }
  }
  kernels::Backend& backend = parameters.backend();
  pieces_ = {backend, pieces.size()};
  largest_ = {backend, pieces.size()};
  backend.upload(std::as_bytes(std::span(pieces)), pieces_.data());
}

void Quantizer::reset() {
  const kernels::Zero forget{residuals_.data(), residuals_.size()};
  parameters_.backend().launch(forget);
  apply();
  parameters_.backend().launch(forget);
}

void Quantizer::apply() {
  parameters_.backend().launch(kernels::Quantize{pieces_.data(), pieces_.size(), levels_,
                                                 parameters_.valuesToChange(), residuals_.data(),
                                                 largest_.data()});
}

}  // namespace fermata::trainer
