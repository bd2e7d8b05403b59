#include "trainer/validation/validation_progress.hpp"

#include <sstream>

#include "checkpoint/versioned_yaml.hpp"
#include "trainer/formats/yaml_text.hpp"

namespace fermata::trainer {
namespace {

constexpr int kValidationProgressVersion = 1;

}  // namespace

ValidationProgress readValidationProgress(FileSystem& files, const Path& file,
                                          const std::string& subject) {
  ValidationProgress progress{subject};
  const std::optional<YAML::Node> root = readSealed(files, file, kValidationProgressVersion);
  if (!root || (*root)["subject"].Scalar() != subject) return progress;
  progress.scoredGroups = (*root)["scored-groups"].as<std::size_t>();
  progress.cost = (*root)["cost"].as<double>();
  progress.translatedGroups = (*root)["translated-groups"].as<std::size_t>();
  progress.scores = (*root)["scores"].as<std::map<std::string, double>>();
  std::istringstream lines(fromBase64((*root)["translations"].Scalar()));
  for (std::string line; std::getline(lines, line);) progress.translations.push_back(line);
  return progress;
}

void writeValidationProgress(FileSystem& files, const Path& file,
                             const ValidationProgress& progress) {
  std::string lines;
  for (const std::string& translation : progress.translations) lines += translation + "\n";
  YAML::Node root;
  root["subject"] = progress.subject;
  root["scored-groups"] = progress.scoredGroups;
  root["cost"] = progress.cost;
  root["translated-groups"] = progress.translatedGroups;
  root["scores"] = progress.scores;
  root["translations"] = toBase64(lines);
  writeSealed(files, file, kValidationProgressVersion, root);
}

}  // namespace fermata::trainer
