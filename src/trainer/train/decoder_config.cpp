#include "trainer/train/decoder_config.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

namespace fermata::trainer {

std::string DecoderConfig::yamlFor(const Path& model) const {
  YAML::Emitter out;
  const auto emitPaths = [&](const char* key, std::span<const Path> paths) {
    out << key << YAML::BeginSeq;
    for (const Path& path : paths) {
      const Path shown =
          relativePaths
              ? std::filesystem::proximate(directoryOf(path), directoryOf(model)) / path.filename()
              : path;
      out << YAML::DoubleQuoted << (relativePaths ? shown.lexically_normal() : shown).string();
    }
    out << YAML::EndSeq;
  };
  out << YAML::BeginMap << "relative-paths" << relativePaths;
  emitPaths("models", {&model, 1});
  emitPaths("vocabs", vocabularies);
  out << "beam-size" << search.beamSize << "normalize" << fmt::format("{}", search.normalize);
  out << "word-penalty" << fmt::format("{}", search.wordPenalty);
  if (search.maxLengthFactor != SearchConfig().maxLengthFactor) {
    out << "max-length-factor" << fmt::format("{}", search.maxLengthFactor);
  }
  if (search.allowUnknown) out << "allow-unk" << true;
  out << "mini-batch" << 32 << "maxi-batch" << 100 << "maxi-batch-sort"
      << "src" << YAML::EndMap;
  return std::string(out.c_str()) + "\n";
}

}  // namespace fermata::trainer
