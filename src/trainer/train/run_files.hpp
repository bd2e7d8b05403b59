// Holds the files of the leader's run: the locked store, the published files and the last-run
// record.

#pragma once

#include <memory>
#include <vector>

#include "fermata/last_run.hpp"
#include "trainer/train/saved_run.hpp"

namespace fermata::trainer {

/// It borrows the settings and the environment.
struct RunFiles {
  /// Opens the store, and waits for its lock. It fails as `CheckpointStore` does.
  RunFiles(const TrainSettings& given, const Environment& environment);

  /// Works like `SavedRun::find`, but passes nothing to `use` for a run that is to start afresh.
  /// Throws `Stopped`, `InputError` or what `use` throws.
  void findSavedRun(const std::function<void(std::optional<SavedRun>)>& use);
  /// Makes the published files match the checkpoint again. Call it once the input has been checked.
  void recover(const Publisher::Recovery& recovery, const SavedRun& saved,
               const ModelConfig& architecture);
  /// Removes a store that this process made and never saved to, so that bad input leaves nothing.
  void dropUnusedStore() const;

  const TrainSettings& settings;
  const Environment& env;
  const bool storeIsNew;
  const bool modelLockIsNew;
  CheckpointStore store;
  /// These keep out a process that has the same model and another --checkpoint-dir, or none.
  std::vector<std::unique_ptr<FileLock>> modelLocks;
  Publisher publisher;
  RunRecorder recorder;
  /// The file from which a new run takes its weights: a lone model, --pretrained-model, or none.
  Path initialWeights = settings.pretrainedModel;
  bool wasFinished = false;  ///< The saved run that was found had reached its end.
  bool hasChanged = false;  ///< This process has changed the files, so it can't exit with status 2.
};

}  // namespace fermata::trainer
