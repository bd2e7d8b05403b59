#include "trainer/data/corpus_index.hpp"

#include "checkpoint/versioned_yaml.hpp"
#include "trainer/formats/yaml_text.hpp"

namespace fermata::trainer {
namespace {

constexpr int kCorpusVersion = 1;

/// `transferIndex` writes an index with `IndexWriter`, and reads it with `IndexReader`.
struct IndexWriter {
  template <class Value>
  static void field(YAML::Node node, const char* key, const Value& value) {
    node[key] = value;
  }
  static void bytes(YAML::Node node, const char* key, const std::string& value) {
    node[key] = toBase64(value);
  }
  static void fit(const YAML::Node& /*list*/, const auto& /*items*/) {}
};

struct IndexReader {
  template <class Value>
  static void field(const YAML::Node& node, const char* key, Value& value) {
    if (node[key]) value = node[key].as<Value>();
  }
  static void bytes(const YAML::Node& node, const char* key, std::string& value) {
    value = fromBase64(node[key].Scalar());
  }
  static void fit(const YAML::Node& list, auto& items) { items.resize(list.size()); }
};

template <class Way, class Position>
void transferPosition(YAML::Node root, Position& position) {
  Way::field(root, "stamp", position.stamp);
  Way::field(root, "text-xxh3", position.checksum);
  Way::field(root, "share", position.share);
  Way::field(root, "complete", position.complete);
  Way::fit(root["bookmarks"], position.bookmarks);
  for (std::size_t i = 0; i < position.bookmarks.size(); ++i) {
    const YAML::Node node = root["bookmarks"][i];
    auto& mark = position.bookmarks[i];
    Way::field(node, "lines", mark.lines);
    Way::field(node, "text-offset", mark.textOffset);
    Way::field(node, "restart-file-offset", mark.point.fileOffset);
    Way::field(node, "restart-text-offset", mark.point.textOffset);
    Way::field(node, "member-size", mark.point.memberSize);
    Way::field(node, "crc", mark.point.crc);
    Way::field(node, "bits", mark.point.bits);
    Way::bytes(node, "window", mark.point.window);
  }
}

template <class Way, class Index>
void transferIndex(YAML::Node root, Index& index) {
  transferPosition<Way>(root, index.position);
  Way::field(root, "recipe", index.recipe);
  Way::field(root, "pairs", index.stats.pairs);
  Way::field(root, "empty", index.stats.empty);
  Way::field(root, "too-long", index.stats.tooLong);
  Way::field(root, "bad", index.stats.bad);
  for (const int i : {0, 1}) {
    const YAML::Node node = root[i == 0 ? "source" : "target"];
    Way::field(node, "tokens", index.stats.sides[i].tokens);
    Way::field(node, "unknown", index.stats.sides[i].unknown);
    Way::field(node, "worst-line", index.stats.sides[i].worstLine);
    Way::field(node, "worst-count", index.stats.sides[i].worstCount);
  }
  Way::fit(root["pieces"], index.pieces);
  for (std::size_t i = 0; i < index.pieces.size(); ++i) {
    Way::field(root["pieces"][i], "blocks", index.pieces[i].blocks);
    Way::field(root["pieces"][i], "table-xxh3", index.pieces[i].tableChecksum);
  }
}

}  // namespace

void writePosition(const YAML::Node& mapping, const ReadPosition& position) {
  transferPosition<IndexWriter>(mapping, position);
}

ReadPosition readPosition(const YAML::Node& mapping) {
  ReadPosition position;
  transferPosition<IndexReader>(mapping, position);
  return position;
}

CorpusIndex readCorpusIndex(FileSystem& files, const Path& file) {
  CorpusIndex index;
  if (const auto root = readSealed(files, file, kCorpusVersion))
    transferIndex<IndexReader>(*root, index);
  return index;
}

void writeCorpusIndex(FileSystem& files, const Path& file, const CorpusIndex& index) {
  const YAML::Node root(YAML::NodeType::Map);
  transferIndex<IndexWriter>(root, index);
  writeSealed(files, file, kCorpusVersion, root);
}

}  // namespace fermata::trainer
