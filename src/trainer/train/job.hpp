#pragma once

#include "fermata/scheduler.hpp"
#include "trainer/train/learner.hpp"
#include "trainer/train/progress_file.hpp"
#include "trainer/train/publisher.hpp"
#include "trainer/train/train.hpp"
#include "trainer/valid/validator.hpp"

namespace fermata::trainer {

/// Translation training, as the scheduler sees it.
class TranslationJob final : public Job<Batch> {
 public:
  /// What the job borrows.
  struct Parts {
    const TrainSettings& settings;
    const Environment& environment;
    Learner& learner;
    const Validator& validator;
    const Publisher& publisher;
    std::uint64_t pairsInEpoch;  ///< 0 if that isn't known.
  };

  /// `replaced` has the checksums of the files that the first save is to replace, if they aren't
  /// ours.
  TranslationJob(const Parts& parts, RunRecord start, Facts replaced);

  BatchSize compute(const Batch& batch, const Step& step, const StopToken& stop) override;
  void apply(const Step& step) override;
  void validate(const Progress& progress, const StopToken& stop) override;
  bool isDone() const override;
  void save(Draft& draft, const SaveRequest& request) override;
  void saved(const Generation& generation) override;
  void report(const Progress& progress) override;
  void epochEnded(const Progress& progress) override;

  const Progress& progress() const { return record_.progress; }

 private:
  void showProgress() const;

  Parts parts_;
  const TrainSettings& settings_;
  const Reporter& reporter_;
  RunRecord record_;
  Facts replaced_;
  Meter meter_;

  // From `compute` to `apply`.
  BatchSize size_;
  BatchResult result_;
};

}  // namespace fermata::trainer
