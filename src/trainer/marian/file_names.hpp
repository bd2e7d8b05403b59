// Names the files of a run, both inside a generation and where they are published beside the model.

#pragma once

#include <array>
#include <set>
#include <string>

#include "fermata/file_system.hpp"
#include "tools/run_name.hpp"

namespace fermata::trainer {

/// A generation holds Marian's set of files, named as if the model had this name.
inline const std::string kModelFile = "model.npz";
inline const std::string kOptimizerFile = kModelFile + ".optimizer.npz";
inline const std::string kProgressFile = kModelFile + ".progress.yml";
inline const std::string kOptionsFile = kModelFile + ".yml";
inline const std::string kDecoderFile = kModelFile + ".decoder.yml";

/// A run can be resumed from these files.
inline const std::array kStateFiles{kModelFile, kOptimizerFile, kProgressFile};

/// The model file can be written again from the optimizer file.
inline const std::set<std::string> kDerivedFiles{kModelFile};

/// After a start from files that the run didn't write, the first generation has this file. It lists
/// their checksums, one on each line.
inline const std::string kReplacedFile = "replaced.txt";

/// Returns the path under which a generation's `file` is published, for the `model` that the user
/// named.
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

inline Path storePath(const Path& model, const Path& checkpointDir = {}) {
  return tools::folderOfModel(model, ".checkpoints", checkpointDir);
}
/// Under --checkpoint-dir, the store's lock doesn't keep others from the model, so this one does.
inline Path modelLockPath(const Path& model) {
  return model.parent_path() / ("." + model.filename().string() + ".lock");
}
inline Path corpusPath(const Path& model, const Path& checkpointDir = {}) {
  return tools::folderOfModel(model, ".corpus", checkpointDir);
}

}  // namespace fermata::trainer
