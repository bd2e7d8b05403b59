#include "trainer/valid/worksheet.hpp"

#include <sstream>

#include "trainer/formats/sealed_yaml.hpp"

namespace fermata::trainer {
namespace {

constexpr int kWorksheetVersion = 1;

}  // namespace

Worksheet readWorksheet(FileSystem& files, const Path& file, const std::string& subject) {
  Worksheet sheet{subject};
  const std::optional<YAML::Node> root = readSealed(files, file, kWorksheetVersion);
  if (!root || (*root)["subject"].Scalar() != subject) return sheet;
  sheet.scoredGroups = (*root)["scored-groups"].as<std::size_t>();
  sheet.cost = (*root)["cost"].as<double>();
  sheet.translatedGroups = (*root)["translated-groups"].as<std::size_t>();
  sheet.scores = (*root)["scores"].as<std::map<std::string, double>>();
  std::istringstream lines(fromBase64((*root)["translations"].Scalar()));
  for (std::string line; std::getline(lines, line);) sheet.translations.push_back(line);
  return sheet;
}

void writeWorksheet(FileSystem& files, const Path& file, const Worksheet& sheet) {
  std::string lines;
  for (const std::string& translation : sheet.translations) lines += translation + "\n";
  YAML::Node root;
  root["subject"] = sheet.subject;
  root["scored-groups"] = sheet.scoredGroups;
  root["cost"] = sheet.cost;
  root["translated-groups"] = sheet.translatedGroups;
  root["scores"] = sheet.scores;
  root["translations"] = toBase64(lines);
  writeSealed(files, file, kWorksheetVersion, root);
}

}  // namespace fermata::trainer
