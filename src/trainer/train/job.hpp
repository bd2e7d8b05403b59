// Implements the `Job` through which the scheduler trains, validates and saves a translation model.

#pragma once

#include "fermata/scheduler.hpp"
#include "trainer/parallel/replica_group.hpp"
#include "trainer/state/publisher.hpp"
#include "trainer/state/training_state.hpp"
#include "trainer/train/environment.hpp"
#include "trainer/validation/validator.hpp"

namespace fermata::trainer {

class TranslationJob final : public Job<Batch> {
 public:
  /// What the job borrows.
  struct Parts {
    const TrainSettings& settings;
    const Environment& environment;
    ReplicaGroup& replicas;
    const Validator& validator;
    Publisher& publisher;
    std::uint64_t pairsInEpoch;  ///< It is 0 if the number isn't known.
  };

  /// `replaced` has the checksums of any files that the first save will replace and that the run
  /// didn't write. `tensorsAreSaved` says that the store's current generation has the tensors as
  /// they are now.
  TranslationJob(const Parts& parts, TrainingState start, FileChecksums replaced,
                 bool tensorsAreSaved);

  BatchSize compute(const Batch& batch, const Step& step, const StopToken& stop) override;
  BatchSize exchange(const Step& step, const BatchSize& computed) override;
  void apply(const Step& step) override;
  void validate(const Progress& progress, const StopToken& stop) override;
  bool isDone() const override;
  void save(Draft& draft, const SaveRequest& request) override;
  void saved(const Generation& generation) override;
  bool savesInBackground() const override { return true; }
  void report(const Progress& progress) override;
  void epochEnded(const Progress& progress) override;

  /// Returns the progress of the last save. Don't call it while the scheduler runs.
  const Progress& lastSaved() const { return lastSaved_; }
  const BestScores& bestScores() const { return state_.bestScores; }
  /// Whether the job has begun any save or validation. Don't call it while the scheduler runs.
  bool hasWritten() const { return hasWritten_; }

 private:
  void showProgress(const Progress& progress) const;
  void stageTensors(Draft& draft, std::uint64_t update, bool numbered);
  void writeNumberedModel(const FileContent& model, std::uint64_t update) const;
  void writeSmallFiles(Draft& draft, TrainingState state) const;

  Parts parts_;
  const TrainSettings& settings_;
  const Reporter& reporter_;
  // The scheduler keeps the current progress, and passes it to `save` and `validate`.
  TrainingState state_;
  FileChecksums replaced_;
  TrainingLog log_;

  // A background save writes these members, on the writer's thread.
  bool hasWritten_ = false;
  Progress beingSaved_;
  Progress lastSaved_;
  std::optional<std::uint64_t> savedUpdate_;
  std::optional<std::chrono::steady_clock::time_point> writingSince_;

  // These members carry a step's results from `compute` and `exchange` to `apply`.
  double count_ = 0;
  BatchSize size_;
  BatchResult result_;
};

}  // namespace fermata::trainer
