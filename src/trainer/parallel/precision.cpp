#include "trainer/parallel/precision.hpp"

#include <fmt/format.h>

namespace fermata::trainer {

kernels::Type choosePrecision(const Devices& devices, const ModelConfig& model,
                              const LogSink& log) {
  std::string obstacle;
  for (const auto& backend : devices.backends) {
    if (obstacle.empty())
      obstacle = backend->whyNotBfloat16({model.width, model.feedForwardWidth, model.heads});
  }
  if (!devices.fp16) {
    if (obstacle.empty()) {
      log(LogLevel::Info,
          "Computing in float32; --fp16 would use bfloat16 on this card's tensor cores");
    }
    return kernels::Type::Float32;
  }
  if (obstacle.empty()) {
    log(LogLevel::Info,
        "--fp16: activations and products are bfloat16, on tensor cores. Weights, gradients, "
        "optimizer state and files stay float32");
    return kernels::Type::Bfloat16;
  }
  log(LogLevel::Warning,
      fmt::format("--fp16: {}. So only the matrix products round their inputs for tensor cores, "
                  "and activations and all else stay float32",
                  obstacle));
  return kernels::Type::Float32;
}

}  // namespace fermata::trainer
