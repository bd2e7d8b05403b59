// Finds the saved run to resume, checks it against the options, and loads it.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/state/publisher.hpp"
#include "trainer/state/replica.hpp"
#include "trainer/state/training_state.hpp"
#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// Returns "--NAME is 'NOW' but was 'BEFORE'" for each option of `config` that has another value in
/// `described`.
std::vector<std::string> changesOfArchitecture(const OptionValues& described,
                                               const ModelConfig& config);

/// A run to resume, which is either the store's newest generation or a set of files under Marian's
/// names. It borrows the settings and the environment. Its methods throw `Stopped` or `InputError`.
class SavedRun {
 public:
  /// Passes the run to `use`, or returns false if there is none. A generation is verified as it is
  /// loaded, so `use` must change no file. It is called again if that generation is damaged.
  static bool find(CheckpointStore& store, Publisher& publisher, const TrainSettings& settings,
                   const Environment& environment, const std::function<void(SavedRun)>& use);

  const TrainingState& state() const { return state_; }
  /// It is empty if the run comes from a set of files.
  const std::optional<Generation>& generation() const { return generation_; }
  /// Whether the generation's model file is damaged. The rest is enough to resume.
  bool lacksModel() const { return generation_ && !generation_->lost.empty(); }
  /// If the run comes from a set of files, returns their checksums. The first save replaces them.
  const FileChecksums& takenOver() const { return takenOver_; }

  /// Refuses options that don't match the saved state.
  void requireSameModel(const ModelConfig& config, const Vocabularies& vocabularies) const;
  void logChangesOfOptions() const;
  void load(Replica& replica) const;
  /// Whether the generation's tensor files are what a save of the loaded `replica` would write.
  bool holdsTensorsOf(const Replica& replica) const;

 private:
  SavedRun(std::optional<Generation> generation, const TrainSettings& settings,
           const Environment& environment);
  static SavedRun inPublishedFiles(CheckpointStore& store, Publisher& publisher,
                                   const TrainSettings& settings, const Environment& environment);
  OptionValues describedModel() const;
  Path file(const std::string& name) const;
  InputError mismatch(const std::string& name) const;

  const TrainSettings* settings_;
  const Environment* env_;
  std::optional<Generation> generation_;
  TrainingState state_;
  FileChecksums takenOver_;
};

}  // namespace fermata::trainer
