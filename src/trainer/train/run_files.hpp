// Holds the files of the leader's run: the locked store, its mirror, the published files and the
// last-run record.

#pragma once

#include <memory>
#include <vector>

#include "fermata/last_run.hpp"
#include "fermata/mirror.hpp"
#include "trainer/train/saved_run.hpp"

namespace fermata::trainer {

/// It borrows the settings and the environment.
struct RunFiles {
  /// Opens the store, waits for its lock, and catches up with the mirror. It fails as
  /// `CheckpointStore` and `Mirror` do.
  RunFiles(const TrainSettings& given, const Environment& environment);

  /// Works like `SavedRun::find`, but passes nothing to `use` for a run that is to start afresh.
  /// Throws `Stopped`, `InputError` or what `use` throws.
  void findSavedRun(const std::function<void(std::optional<SavedRun>)>& use);
  /// Makes the published files match the checkpoint again. Call it once the input has been checked.
  void recover(const Publisher::Recovery& recovery, const SavedRun& saved,
               const ModelConfig& architecture);
  /// Waits until any mirror has the last checkpoint. Throws `NotMirrored`.
  void awaitMirror();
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
  std::optional<Mirror> mirror;
  /// The file from which a new run takes its weights: a lone model, --pretrained-model, or none.
  Path initialWeights = settings.pretrainedModel;
  bool wasFinished = false;  ///< The saved run that was found had reached its end.
  bool hasChanged = false;  ///< This process has changed the files, so it can't exit with status 2.

 private:
  void openMirror();
};

}  // namespace fermata::trainer
