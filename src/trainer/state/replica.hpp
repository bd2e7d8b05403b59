// Holds a copy of the model and its optimizer on one device. These are all of a run's tensors.

#pragma once

#include "trainer/model/optimizer.hpp"
#include "trainer/model/transformer.hpp"

namespace fermata::trainer {

struct Replica {
  struct Config {
    ModelConfig architecture;
    Regularisation regularisation;
    OptimizerConfig optimizer;
  };

  Replica(kernels::Backend& backend, const Config& config, kernels::Type precision)
      : model(backend, config.architecture, config.regularisation, precision),
        optimizer(model.parameters(), config.optimizer) {}

  Transformer model;
  Optimizer optimizer;
};

}  // namespace fermata::trainer
