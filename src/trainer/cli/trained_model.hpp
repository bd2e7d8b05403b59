#pragma once

#include <optional>

#include "trainer/cli/settings.hpp"

namespace fermata::trainer {

/// The model and vocabularies that the options of `decode` or `score` name, on their device.
class TrainedModel {
 public:
  /// Throws `InputError`, `Stopped`, or what the back end throws.
  TrainedModel(const Options& options, const Settings& settings, const StopToken& stop,
               const Reporter& reporter);

  Transformer& model() { return *model_; }
  const Vocabularies& vocabularies() const { return *vocabularies_; }

 private:
  std::optional<Vocabularies> vocabularies_;
  Devices devices_;
  std::optional<Transformer> model_;
};

}  // namespace fermata::trainer
