#include "trainer/state/publish_record.hpp"

#include <yaml-cpp/yaml.h>

#include "checkpoint/versioned_yaml.hpp"
#include "fermata/checksum.hpp"
#include "trainer/marian/file_names.hpp"

namespace fermata::trainer {
namespace {

constexpr int kPublishRecordVersion = 1;
constexpr const char* kPublishRecordFile = "published.yml";
/// The record is renamed to this just before the next commit. The rename needs no sync of its own.
constexpr const char* kSupersededFile = "superseded.yml";

}  // namespace

bool PublishRecord::overrules(const Generation& newest) const {
  if (!superseded && newest.id <= passesOver) return true;
  const bool mayBeCutShort =
      superseded || (!announcesSaves && (newest.parent == 0 || newest.parent == generation ||
                                         newest.replaces == generation));
  return !mayBeCutShort && generation != 0 && generation < newest.id;
}

PublishRecord readPublishRecord(FileSystem& files, const Path& store) {
  const bool superseded = !files.exists(store / kPublishRecordFile);
  const Path file = store / (superseded ? kSupersededFile : kPublishRecordFile);
  if (!files.exists(file)) return {};
  try {
    const YAML::Node root = YAML::Load(readFile(files, file));
    requireVersion(root, kPublishRecordVersion, "'" + file.string() + "'");
    return {.generation = root["generation"].as<std::uint64_t>(),
            .checksums = root["files-xxh3"].as<FileChecksums>(),
            .passesOver = root["passes-over"].as<std::uint64_t>(0),
            .superseded = superseded,
            .announcesSaves = files.exists(store / kSupersededFile)};
  } catch (const YAML::Exception&) {
    return {};
  }
}

void supersedePublishRecord(FileSystem& files, const Path& store) {
  if (files.exists(store / kPublishRecordFile))
    files.rename(store / kPublishRecordFile, store / kSupersededFile);
}

void writePublishRecord(FileSystem& files, const Path& store, const PublishRecord& published) {
  YAML::Emitter out;
  out << YAML::BeginMap << "version" << kPublishRecordVersion << "generation"
      << published.generation;
  if (published.passesOver != 0) out << "passes-over" << published.passesOver;
  emitQuotedMap(out, "files-xxh3", published.checksums);
  out << YAML::EndMap;
  writeIntoPlace(files, std::string(out.c_str()) + "\n", store / kPublishRecordFile);
}

Path savedOptionsPath(FileSystem& files, const Path& model) {
  Path published = publishedPath(model, kOptionsFile);
  CheckpointStore store(tools::findStoreOf(model), {},
                        {.fileSystem = &files, .readOnly = true, .keepRelative = true});
  const std::vector<Generation> generations = store.generations();
  if (generations.empty()) return published;
  const Generation& newest = generations.front();
  PublishRecord record = readPublishRecord(files, store.directory());
  if (record.generation >= newest.id || record.overrules(newest)) return published;

  const auto hasChecksum = [&](const Path& file, const std::string& checksum) {
    return files.exists(file) && checksumOfFile(files, file, {}) == checksum;
  };
  // If the user has edited the published file, that file is used.
  const bool isStale =
      !files.exists(published) || (record.checksums.contains(kOptionsFile)
                                       ? hasChecksum(published, record.checksums[kOptionsFile])
                                       : newest.files.contains(kReplacedFile));
  const auto saved = newest.files.find(kOptionsFile);
  const Path unpublished = newest.directory / kOptionsFile;
  return isStale && saved != newest.files.end() && hasChecksum(unpublished, saved->second.checksum)
             ? unpublished
             : published;
}

}  // namespace fermata::trainer
