// Opens a run's training data, and checks that the saved position in it is still valid.

#pragma once

#include <optional>

#include "trainer/data/preparation.hpp"
#include "trainer/state/training_state.hpp"
#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// A run's batches, and its position among them. It borrows all that it is given.
class TrainingData {
 public:
  /// Batches are split into `parts`, and cut to fit the workspace in `precision`. Throws `Stopped`,
  /// `SaveError` or `InputError`. One cause of `InputError` is that the position in `state` has no
  /// meaning in this data.
  TrainingData(const TrainSettings& settings, const Environment& environment,
               const Vocabularies& vocabularies, const ModelConfig& model, kernels::Type precision,
               int parts, TrainingState& state);

  /// Prepares the corpus, unless it is a stream, and updates `state` to describe this data. It
  /// fails as the constructor does.
  void open(TrainingState& state);

  /// Call it only after `open`.
  BatchSource<Batch> source(std::uint64_t seed) const;
  /// Returns the number of pairs in an epoch, or 0 for a stream.
  std::uint64_t pairs() const { return corpus_ ? corpus_->pairs() : 0; }

 private:
  void followChanges(TrainingState& state, const std::string& textChecksum) const;
  void fitWorkspace(const ModelConfig& model, kernels::Type precision, TrainingState& state);
  void findPlaceOfMarian(TrainingState& state) const;

  const TrainSettings& settings_;
  const Environment& env_;
  const Vocabularies& vocabularies_;
  BatchingConfig batching_;
  std::optional<Preparation> preparation_;  // It is empty for a stream.
  std::optional<Corpus> corpus_;
};

}  // namespace fermata::trainer
