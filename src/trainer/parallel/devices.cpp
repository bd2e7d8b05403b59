#include "trainer/parallel/devices.hpp"

#include <fmt/format.h>

#include "fermata/errors.hpp"

namespace fermata::trainer {

void MissingGpu::refuseCpuFallback(const std::string& lastDevice) const {
  const bool hadGpu = !lastDevice.empty() && !lastDevice.starts_with("CPU");
  if (asked.empty() && !hadGpu && !isThere) return;
  const std::string wish = !asked.empty() ? "--devices asks for " + asked
                           : hadGpu       ? fmt::format("the run has trained on '{}'", lastDevice)
                                          : "this machine has a GPU";
  const std::string message = fmt::format("{}, but {}; {}", wish, cause, kWayToTheCpu);
  if (hadGpu || isThere) throw std::runtime_error(message);
  throw InputError(message);
}

kernels::Type Devices::choosePrecision(const ModelConfig& model, const LogSink& log) const {
  std::string obstacle;
  for (const auto& backend : backends) {
    for (const int hidden : {model.feedForwardWidth, model.feedForwardWidthOfDecoder()}) {
      if (obstacle.empty()) obstacle = backend->whyNotBfloat16({model.width, hidden, model.heads});
    }
  }
  if (!fp16) {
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

std::string Devices::describe(kernels::Type precision) const {
  return backends[0]->kind() + (precision == kernels::Type::Bfloat16 ? ", in bfloat16" : "");
}

}  // namespace fermata::trainer
