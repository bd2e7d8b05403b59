#include "checkpoint/manifest.hpp"

#include <yaml-cpp/yaml.h>

#include "fermata/checksum.hpp"

namespace fermata::detail {
namespace {

constexpr int kVersion = 1;

/// The last line, which vouches for all before it. Every version of the format ends so, which is
/// what tells a later version from a damaged one.
std::string sealOf(std::string_view body) {
  Checksum checksum;
  checksum.append(bytesOf(body));
  return "manifest-xxh3: \"" + checksum.hex() + "\"\n";
}

}  // namespace

bool isMemberName(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && name != kManifestName &&
         name.find('/') == std::string_view::npos && name.find('\0') == std::string_view::npos;
}

std::string formatManifest(const Generation& generation) {
  YAML::Emitter out;
  out << YAML::BeginMap << "version" << kVersion << "generation" << generation.id << "parent"
      << generation.parent;
  if (generation.replaces != 0) out << "replaces" << generation.replaces;
  out << "files" << YAML::BeginMap;
  for (const auto& [name, file] : generation.files) {
    out << YAML::DoubleQuoted << name << YAML::Flow << YAML::BeginMap << "size" << file.size
        << "xxh3" << YAML::DoubleQuoted << file.checksum << YAML::EndMap;
  }
  out << YAML::EndMap << YAML::EndMap;
  const std::string body = std::string(out.c_str()) + "\n";
  return body + sealOf(body);
}

Generation parseManifest(std::string_view text, const Path& directory) {
  const std::size_t sealSize = sealOf("").size();
  const std::string_view body = text.substr(0, text.size() - std::min(text.size(), sealSize));
  if (text.substr(body.size()) != sealOf(body)) {
    throw Damaged(std::string(kManifestName) + " doesn't match its checksum");
  }
  try {
    const YAML::Node root = YAML::Load(std::string(body));
    if (const int version = root["version"].as<int>(); version != kVersion) {
      throw InputError("checkpoint '" + directory.string() + "' has format version " +
                       std::to_string(version) + ", which needs a later release of Fermata");
    }
    Generation generation{
        root["generation"].as<std::uint64_t>(), root["parent"].as<std::uint64_t>(), directory, {}};
    generation.replaces = root["replaces"].as<std::uint64_t>(0);
    for (const auto& entry : root["files"]) {
      const auto name = entry.first.as<std::string>();
      if (!isMemberName(name)) throw Damaged(std::string(kManifestName) + " lists a bad file name");
      generation.files[name] = {entry.second["size"].as<std::uint64_t>(),
                                entry.second["xxh3"].as<std::string>()};
    }
    return generation;
  } catch (const YAML::Exception& error) {
    throw Damaged(std::string(kManifestName) + " is malformed: " + error.msg);
  }
}

}  // namespace fermata::detail
