// Loads the model and the vocabularies that the options of `decode` or `score` name.

#pragma once

#include <optional>

#include "cli/options.hpp"
#include "trainer/data/vocabulary.hpp"
#include "trainer/model/transformer.hpp"
#include "trainer/parallel/devices.hpp"

namespace fermata::trainer {

class TrainedModel {
 public:
  /// Throws `InputError`, `Stopped`, or what the back end throws.
  TrainedModel(const Options& options, const StopToken& stop, const Reporter& reporter);

  Transformer& model() { return *model_; }
  const Vocabularies& vocabularies() const { return *vocabularies_; }

 private:
  std::optional<Vocabularies> vocabularies_;
  Devices devices_;
  std::optional<Transformer> model_;
};

}  // namespace fermata::trainer
