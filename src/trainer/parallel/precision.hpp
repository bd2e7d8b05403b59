#pragma once

#include "fermata/log.hpp"
#include "trainer/model/model_config.hpp"
#include "trainer/parallel/devices.hpp"

namespace fermata::trainer {

/// The type of a model's activations: bfloat16 if that was asked for and all the devices take it.
/// It logs the choice, and the reason for any other.
kernels::Type choosePrecision(const Devices& devices, const ModelConfig& model, const LogSink& log);

}  // namespace fermata::trainer
