#pragma once

#include <array>
#include <set>
#include <string>

#include "fermata/file_system.hpp"

namespace fermata::trainer {

/// A generation holds Marian's set of files, as if the model were called this.
inline const std::string kModelFile = "model.npz";
inline const std::string kOptimizerFile = kModelFile + ".optimizer.npz";
inline const std::string kProgressFile = kModelFile + ".progress.yml";
inline const std::string kOptionsFile = kModelFile + ".yml";
inline const std::string kDecoderFile = kModelFile + ".decoder.yml";

/// Those from which a run can be resumed.
inline const std::array kStateFiles{kModelFile, kOptimizerFile, kProgressFile};

/// The model file can be written again from the optimizer file.
inline const std::set<std::string> kDerivedFiles{kModelFile};

/// In the first generation after a start from somebody else's files: their checksums, one a line.
inline const std::string kReplacedFile = "replaced.txt";

/// Where one of those is published, for the `model` that the user named.
inline Path publishedPath(const Path& model, const std::string& file) {
  return model.string() + file.substr(kModelFile.size());
}

inline Path exportedModelPath(const Path& model, const std::string& name) {
  return model.string() + "." + name + ".npz";
}

inline Path bestModelPath(const Path& model, const std::string& metric) {
  return exportedModelPath(model, "best-" + metric);
}

inline Path numberedPath(Path model, std::uint64_t update) {
  return model.replace_extension(".iter" + std::to_string(update) + ".npz");
}

inline Path storePath(const Path& model) { return model.string() + ".checkpoints"; }
inline Path corpusPath(const Path& model) { return model.string() + ".corpus"; }

}  // namespace fermata::trainer
