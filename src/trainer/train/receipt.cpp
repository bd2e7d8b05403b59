#include "trainer/train/receipt.hpp"

#include <yaml-cpp/yaml.h>

#include "trainer/train/own_yaml.hpp"

namespace fermata::trainer {
namespace {

constexpr int kReceiptVersion = 1;
constexpr const char* kReceiptFile = "published.yml";
/// Its name from before a commit until the publish is done. A rename needs no sync of its own.
constexpr const char* kSupersededFile = "publishing.yml";

}  // namespace

Receipt readReceipt(FileSystem& files, const Path& store) {
  const bool superseded = !files.exists(store / kReceiptFile);
  const Path file = store / (superseded ? kSupersededFile : kReceiptFile);
  if (!files.exists(file)) return {};
  try {
    const YAML::Node root = YAML::Load(readFile(files, file));
    requireVersion(root, kReceiptVersion, file);
    return {root["generation"].as<std::uint64_t>(), root["files-xxh3"].as<Facts>(), superseded};
  } catch (const YAML::Exception&) {
    return {};
  }
}

void supersedeReceipt(FileSystem& files, const Path& store) {
  if (files.exists(store / kReceiptFile))
    files.rename(store / kReceiptFile, store / kSupersededFile);
}

void writeReceipt(FileSystem& files, const Path& store, const Receipt& receipt) {
  YAML::Emitter out;
  out << YAML::BeginMap << "version" << kReceiptVersion << "generation" << receipt.generation;
  emitFacts(out, "files-xxh3", receipt.checksums);
  out << YAML::EndMap;
  writeIntoPlace(files, std::string(out.c_str()) + "\n", store / kReceiptFile);
  files.remove(store / kSupersededFile);
}

}  // namespace fermata::trainer
