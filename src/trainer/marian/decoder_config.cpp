#include "trainer/marian/decoder_config.hpp"

#include <fmt/format.h>

#include "trainer/formats/yaml_text.hpp"

namespace fermata::trainer {

std::string DecoderConfig::yamlFor(const Path& model) const {
  const auto item = [&](const Path& path) {
    const Path shown =
        relativePaths
            ? (std::filesystem::proximate(directoryOf(path), directoryOf(model)) / path.filename())
                  .lexically_normal()
            : path;
    return fmt::format("  - {}\n", yamlText(shown.native()));
  };
  std::string yaml = fmt::format("relative-paths: {}\nmodels:\n{}vocabs:\n{}{}", relativePaths,
                                 item(model), item(vocabularies[0]), item(vocabularies[1]));
  yaml += fmt::format("beam-size: {}\nnormalize: {}\nword-penalty: {}\n", search.beamSize,
                      search.normalize, search.wordPenalty);
  if (search.maxLengthFactor != SearchConfig().maxLengthFactor)
    yaml += fmt::format("max-length-factor: {}\n", search.maxLengthFactor);
  if (search.allowUnknown) yaml += "allow-unk: true\n";
  if (search.allowSpecial) yaml += "allow-special: true\n";
  return yaml + "mini-batch: 32\nmaxi-batch: 100\nmaxi-batch-sort: src\n";
}

}  // namespace fermata::trainer
