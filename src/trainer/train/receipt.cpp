#include "trainer/train/receipt.hpp"

#include <yaml-cpp/yaml.h>

#include "fermata/checksum.hpp"
#include "trainer/train/file_names.hpp"
#include "trainer/train/own_yaml.hpp"

namespace fermata::trainer {
namespace {

constexpr int kReceiptVersion = 1;
constexpr const char* kReceiptFile = "published.yml";
/// Its name from just before the next commit on. A rename needs no sync of its own.
constexpr const char* kSupersededFile = "superseded.yml";

}  // namespace

bool Receipt::overrules(const Generation& newest) const {
  if (!superseded && newest.id <= passesOver) return true;
  const bool mayBeCutShort =
      superseded || (!announcesSaves && (newest.parent == 0 || newest.parent == generation ||
                                         newest.replaces == generation));
  return !mayBeCutShort && generation != 0 && generation < newest.id;
}

Receipt readReceipt(FileSystem& files, const Path& store) {
  const bool superseded = !files.exists(store / kReceiptFile);
  const Path file = store / (superseded ? kSupersededFile : kReceiptFile);
  if (!files.exists(file)) return {};
  try {
    const YAML::Node root = YAML::Load(readFile(files, file));
    requireVersion(root, kReceiptVersion, file);
    return {.generation = root["generation"].as<std::uint64_t>(),
            .checksums = root["files-xxh3"].as<Facts>(),
            .passesOver = root["passes-over"].as<std::uint64_t>(0),
            .superseded = superseded,
            .announcesSaves = files.exists(store / kSupersededFile)};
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
  if (receipt.passesOver != 0) out << "passes-over" << receipt.passesOver;
  emitFacts(out, "files-xxh3", receipt.checksums);
  out << YAML::EndMap;
  writeIntoPlace(files, std::string(out.c_str()) + "\n", store / kReceiptFile);
}

Path savedOptionsPath(FileSystem& files, const Path& model) {
  Path published = publishedPath(model, kOptionsFile);
  CheckpointStore store(storePath(model), {},
                        {.fileSystem = &files, .readOnly = true, .keepRelative = true});
  const std::vector<Generation> generations = store.generations();
  if (generations.empty()) return published;
  const Generation& newest = generations.front();
  Receipt receipt = readReceipt(files, store.directory());
  if (receipt.generation >= newest.id || receipt.overrules(newest)) return published;

  const auto hasChecksum = [&](const Path& file, const std::string& checksum) {
    return files.exists(file) && checksumOfFile(files, file, {}) == checksum;
  };
  // An edit by the user counts.
  const bool isStale =
      !files.exists(published) || (receipt.checksums.contains(kOptionsFile)
                                       ? hasChecksum(published, receipt.checksums[kOptionsFile])
                                       : newest.files.contains(kReplacedFile));
  const auto saved = newest.files.find(kOptionsFile);
  const Path unpublished = newest.directory / kOptionsFile;
  return isStale && saved != newest.files.end() && hasChecksum(unpublished, saved->second.checksum)
             ? unpublished
             : published;
}

}  // namespace fermata::trainer
