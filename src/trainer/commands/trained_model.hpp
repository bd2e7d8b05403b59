// Loads the models and the vocabularies that the options of `decode` or `score` name.

#pragma once

#include <deque>
#include <optional>

#include "cli/options.hpp"
#include "trainer/data/vocabulary.hpp"
#include "trainer/marian/tensor_files.hpp"
#include "trainer/parallel/devices.hpp"
#include "trainer/search/ensemble.hpp"

namespace fermata::trainer {

/// Returns the files of --model or --models, whichever was given last. Throws `InputError`.
std::vector<Path> modelFiles(const Options& options);
/// Returns `options`, overridden by those that a model file describes. Throws `InputError`.
Options withOptionsOf(NpzReader& model, const Path& file, const Options& options);

/// Each device has a copy of all the models.
class TrainedModels {
 public:
  /// Throws `InputError`, `Stopped`, or what the back end throws.
  TrainedModels(const Options& options, const StopToken& stop, const Reporter& reporter);

  /// Returns an ensemble for each device.
  const std::vector<Ensemble>& ensembles() const { return ensembles_; }
  const Vocabularies& vocabularies() const { return *vocabularies_; }

 private:
  std::optional<Vocabularies> vocabularies_;
  Devices devices_;
  std::deque<Transformer> models_;
  std::vector<Ensemble> ensembles_;
};

}  // namespace fermata::trainer
