#pragma once

#include <array>
#include <string>

#include "fermata/file_system.hpp"
#include "trainer/search/beam_search.hpp"

namespace fermata::trainer {

struct DecoderConfig {
  std::array<Path, 2> vocabularies;
  SearchConfig search;
  bool relativePaths = false;  ///< To the folder of the model, so that it can be moved.

  /// The content of MODEL.decoder.yml.
  std::string yamlFor(const Path& model) const;
};

}  // namespace fermata::trainer
