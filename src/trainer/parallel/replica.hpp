#pragma once

#include "trainer/model/optimizer.hpp"
#include "trainer/model/transformer.hpp"
#include "trainer/train/train_settings.hpp"

namespace fermata::trainer {

/// The model and its optimizer: the part of a run's state that lives on a back end.
struct Replica {
  Replica(kernels::Backend& backend, const ModelConfig& architecture, kernels::Type precision,
          const TrainSettings& settings)
      : model(backend, architecture, settings.regularisation, precision),
        optimizer(model.parameters(), settings.optimizer) {}

  Transformer model;
  Optimizer optimizer;
};

}  // namespace fermata::trainer
