#pragma once

#include "fermata/scheduler.hpp"
#include "trainer/model/optimizer.hpp"
#include "trainer/model/transformer.hpp"
#include "trainer/train/progress_file.hpp"
#include "trainer/train/publisher.hpp"
#include "trainer/train/settings.hpp"

namespace fermata::trainer {

/// The model and its optimizer: the part of a run's state that lives on a back end.
struct Learner {
  Learner(kernels::Backend& backend, const ModelConfig& architecture, const TrainSettings& settings)
      : config(architecture),
        model(backend, config, settings.regularisation),
        optimizer(model.parameters(), settings.optimizer) {}

  ModelConfig config;
  Transformer model;
  Optimizer optimizer;
};

/// Translation training, as the scheduler sees it. It borrows all but `start`.
class TranslationJob final : public Job<Batch> {
 public:
  TranslationJob(const TrainSettings& settings, Learner& learner, RunRecord start,
                 const Publisher& publisher, const LogSink& log);

  BatchSize compute(const Batch& batch, const Step& step, const StopToken& stop) override;
  void apply(const Step& step) override;
  void save(Draft& draft, const SaveRequest& request) override;
  void saved(const Generation& generation) override;
  void report(const Progress& progress) override;
  void epochEnded(const Progress& progress) override;

 private:
  const TrainSettings& settings_;
  Learner& learner_;
  const Publisher& publisher_;
  const LogSink& log_;
  const RunRecord start_;
  Meter meter_;

  // From `compute` to `apply`.
  BatchSize size_;
  BatchResult result_;
};

}  // namespace fermata::trainer
