// Writes MODEL.decoder.yml, the config file with which a trained model can translate.

#pragma once

#include <array>
#include <string>

#include "fermata/file_system.hpp"
#include "trainer/search/beam_search.hpp"

namespace fermata::trainer {

struct DecoderConfig {
  std::array<Path, 2> vocabularies;
  SearchConfig search;
  bool relativePaths = false;  ///< Paths are relative to the model's folder, so it can be moved.

  /// Returns the content of MODEL.decoder.yml.
  std::string yamlFor(const Path& model) const;
};

}  // namespace fermata::trainer
