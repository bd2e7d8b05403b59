#include "trainer/formats/sealed_yaml.hpp"

#include <fmt/format.h>

#include <string>
#include <system_error>

#include "base/digest.hpp"

namespace fermata::trainer {
namespace {

std::string sealOf(int version, std::string_view rest) {
  return fmt::format("# version {}, xxh3 {}\n", version, digestOf(rest));
}

}  // namespace

void writeSealed(FileSystem& files, const Path& file, int version, const YAML::Node& mapping) {
  const std::string yaml = YAML::Dump(mapping) + "\n";
  writeIntoPlace(files, sealOf(version, yaml) + yaml, file);
  files.syncDirectory(directoryOf(file));
}

std::optional<YAML::Node> readSealed(FileSystem& files, const Path& file, int version) {
  try {
    const std::string content = readFile(files, file);
    const std::string yaml = content.substr(content.find('\n') + 1);
    if (!content.starts_with(sealOf(version, yaml))) return std::nullopt;
    return YAML::Load(yaml);
  } catch (const std::system_error&) {
    return std::nullopt;
  } catch (const YAML::Exception&) {
    return std::nullopt;
  }
}

std::string toBase64(std::string_view bytes) {
  return YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::string fromBase64(const std::string& text) {
  const std::vector<unsigned char> bytes = YAML::DecodeBase64(text);
  return {bytes.begin(), bytes.end()};
}

}  // namespace fermata::trainer
