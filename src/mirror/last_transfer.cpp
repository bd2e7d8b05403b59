#include "mirror/last_transfer.hpp"

#include "base/digest.hpp"
#include "checkpoint/versioned_yaml.hpp"

namespace fermata::detail {
namespace {

constexpr int kLastTransferVersion = 1;
constexpr const char* kLastTransferFile = "mirrored.yml";

std::string digestOfGeneration(const Generation& generation) {
  std::string text = positionOf(generation);
  for (const auto& [name, record] : generation.files) text += " " + record.checksum;
  return digestOf(text);
}

}  // namespace

void recordTransfer(const MirrorSite& site, const MirroredGeneration& mirrored) try {
  if (!runOfTransfer(site, mirrored.generation).empty()) return;
  YAML::Node root;
  root["run"] = mirrored.generation.origin.run;
  root["generation-xxh3"] = digestOfGeneration(mirrored.generation);
  writeSealed(site.files, site.store / kLastTransferFile, kLastTransferVersion, root);
} catch (const std::system_error&) {
  // The next transfer writes it again.
}

std::string runOfTransfer(const MirrorSite& site, const Generation& local) {
  const auto root = readSealed(site.files, site.store / kLastTransferFile, kLastTransferVersion);
  return root && (*root)["generation-xxh3"].Scalar() == digestOfGeneration(local)
             ? (*root)["run"].Scalar()
             : "";
}

}  // namespace fermata::detail
