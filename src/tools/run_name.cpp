#include "tools/run_name.hpp"

#include <yaml-cpp/yaml.h>

#include "base/digest.hpp"
#include "base/paths.hpp"

namespace fermata::tools {

Path folderOfModel(const Path& model, const char* ending, const Path& checkpointDir) {
  if (checkpointDir.empty()) return model.string() + ending;
  const std::string place = digestOf(resolved(directoryOf(model)).native()).substr(0, 8);
  return checkpointDir / (place + "-" + model.filename().string() + ending);
}

Path findStoreOf(const Path& model) {
  Path checkpointDir;
  try {
    if (const Path options = model.string() + ".yml"; std::filesystem::is_regular_file(options))
      checkpointDir = YAML::LoadFile(options)["checkpoint-dir"].as<std::string>("");
  } catch (const std::runtime_error&) {
    // The store then is in its usual place, or the caller reports that there is none.
  }
  return folderOfModel(model, ".checkpoints", checkpointDir);
}

}  // namespace fermata::tools
