#include "checkpoint/manifest.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <climits>

#include "base/digest.hpp"
#include "checkpoint/versioned_yaml.hpp"

namespace fermata::detail {
namespace {

constexpr std::uint64_t kManifestVersion = 2;

/// Returns the last line, which has the checksum of everything before it. Every version of the
/// format ends with this line, so a later version can be told from a damaged file.
std::string manifestSealOf(std::string_view body) {
  return "manifest-xxh3: \"" + digestOf(body) + "\"\n";
}

/// Release 0.1.0 may have written "size: 4,096", which YAML reads as two entries.
std::uint64_t sizeIn(const YAML::Node& record) {
  auto digits = record["size"].as<std::string>();
  for (const auto& entry : record) {
    if (entry.second.IsNull()) digits += entry.first.Scalar();
  }
  return parseCount(digits);
}

int smallCountIn(const YAML::Node& node) {
  return static_cast<int>(std::min<std::uint64_t>(countIn(node), INT_MAX));
}

/// Returns a name that is either plain, or lies in a folder that `generation` already lists.
std::string nameIn(const YAML::Node& node, const Generation& generation) {
  auto name = node.as<std::string>();
  const std::size_t slash = name.rfind('/');
  const std::string last = name.substr(slash + 1);
  const bool valid = slash == std::string::npos
                         ? isMemberName(name)
                         : generation.folders.contains(name.substr(0, slash)) &&
                               (isMemberName(last) || last == kManifestName);
  if (!valid) throw Damaged(std::string(kManifestName) + " lists a bad file name");
  return name;
}

}  // namespace

std::string quotedName(std::string_view name) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string text = "\"";
  for (const unsigned char byte : name) {
    if (byte < 0x20 || byte == 0x7F || byte == '"' || byte == '\\') {
      text += {'\\', 'x', kHexDigits[byte / 16], kHexDigits[byte % 16]};
    } else {
      text += static_cast<char>(byte);
    }
  }
  return text + '"';
}

bool isMemberName(std::string_view name) {
  constexpr std::size_t kLongest = 255;
  return !name.empty() && name.size() <= kLongest && name != "." && name != ".." &&
         name != kManifestName && name.find('/') == std::string_view::npos &&
         name.find('\0') == std::string_view::npos;
}

std::string formatManifest(const Generation& generation, std::string_view more) {
  std::string body;
  const auto add = [&](const std::string& key, std::uint64_t count) {
    body += key + ": " + std::to_string(count) + "\n";
  };
  add("version", kManifestVersion);
  add("generation", generation.id);
  add("parent", generation.parent);
  if (generation.replaces != 0) add("replaces", generation.replaces);
  if (generation.restores != 0) add("restores", generation.restores);
  if (generation.keepLast != Generation().keepLast) add("keep-last", generation.keepLast);
  if (generation.keptForGood) body += kKeptForGoodLine;
  if (const Origin& origin = generation.origin; !origin.run.empty()) {
    body += "run: " + quotedName(origin.run) + "\nposition: " + quotedName(origin.position) + "\n";
    if (!origin.floor.empty()) body += "floor: " + quotedName(origin.floor) + "\n";
  }
  if (!generation.folders.empty()) body += "folders:\n";
  for (const std::string& folder : generation.folders) body += "  - " + quotedName(folder) + "\n";
  body += generation.files.empty() ? "files: {}\n" : "files:\n";
  for (const auto& [name, file] : generation.files) {
    // YAML limits a plain key to 1,024 characters, which a path may exceed.
    const std::string key = quotedName(name);
    body += (key.size() < 1000 ? "  " + key : "  ? " + key + "\n  ") +
            ": {size: " + std::to_string(file.size) + ", xxh3: \"" + file.checksum + '"' +
            (file.rank != 0 ? ", rank: " + std::to_string(file.rank) : "") + "}\n";
  }
  body += more;
  return body + manifestSealOf(body);
}

Generation parseManifest(std::string_view text, const Path& directory) {
  const std::size_t sealSize = manifestSealOf("").size();
  const std::string_view body = text.substr(0, text.size() - std::min(text.size(), sealSize));
  if (text.substr(body.size()) != manifestSealOf(body)) {
    throw Damaged(std::string(kManifestName) + " doesn't match its checksum");
  }
  try {
    const YAML::Node root = YAML::Load(std::string(body));
    requireVersion(root, kManifestVersion, "checkpoint '" + directory.string() + "'");
    Generation generation{countIn(root["generation"]), countIn(root["parent"]), directory, {}};
    if (root["replaces"]) generation.replaces = countIn(root["replaces"]);
    if (root["restores"]) generation.restores = countIn(root["restores"]);
    if (root["keep-last"]) generation.keepLast = smallCountIn(root["keep-last"]);
    generation.keptForGood = root["kept-for-good"].as<bool>(false);
    generation.origin = {root["run"].as<std::string>(""), root["position"].as<std::string>(""),
                         root["floor"].as<std::string>("")};
    for (const auto& folder : root["folders"])
      generation.folders.insert(nameIn(folder, generation));
    for (const auto& entry : root["files"]) {
      const YAML::Node& file = entry.second;
      generation.files[nameIn(entry.first, generation)] = {
          sizeIn(file), file["xxh3"].as<std::string>(),
          file["rank"] ? smallCountIn(file["rank"]) : 0};
    }
    return generation;
  } catch (const YAML::Exception& error) {
    throw Damaged(std::string(kManifestName) + " is malformed: " + error.msg);
  }
}

}  // namespace fermata::detail
