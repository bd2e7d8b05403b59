#include "checkpoint/versioned_yaml.hpp"

#include <system_error>

#include "base/digest.hpp"
#include "base/number.hpp"

namespace fermata {
namespace {

std::string sealOf(int version, std::string_view rest) {
  return "# version " + std::to_string(version) + ", xxh3 " + digestOf(rest) + "\n";
}

}  // namespace

std::uint64_t parseCount(std::string text) {
  const auto isDigit = [](char c) { return c >= '0' && c <= '9'; };
  const bool startsWell = !text.empty() && isDigit(text.front());
  std::erase_if(text, [&](char c) { return !isDigit(c) && (c < 'A' || c > 'z'); });
  const std::optional<std::uint64_t> count = parseNumber<std::uint64_t>(text);
  if (!startsWell || !count) throw YAML::BadConversion(YAML::Mark::null_mark());
  return *count;
}

void requireVersion(const YAML::Node& node, std::uint64_t known, const std::string& subject,
                    std::uint64_t oldest) {
  const std::uint64_t version = countIn(node["version"]);
  if (version < oldest)
    throw YAML::Exception(node.Mark(), "no release has written its format version");
  if (version <= known) return;
  throw InputError(subject + " has format version " + std::to_string(version) +
                   ", which needs a later release of Fermata");
}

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

}  // namespace fermata
