#include "tools/drill/content/output_content.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "fermata/checksum.hpp"
#include "tools/drill/content/fine_number.hpp"
#include "tools/drill/content/pickled_tensors.hpp"
#include "tools/drill/content/zip_archive.hpp"

namespace fermata::tools {
namespace {

/// A header or a pickle that is larger than this is not parsed.
constexpr std::uint64_t kLargestParsed = 100 << 20;

std::string readPart(ReadableFile& file, std::uint64_t offset, std::uint64_t size) {
  std::string bytes(size, '\0');
  bytes.resize(file.readAt(offset, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

TensorDigest safetensor(ReadableFile& file, std::uint64_t start, const std::string& name,
                        const YAML::Node& record, const StopToken& stop) {
  const auto shape = record["shape"].as<std::vector<std::uint64_t>>();
  const auto [begin, end] = record["data_offsets"].as<std::array<std::uint64_t, 2>>();
  if (begin > end || end > file.size() - start) throw NotThatFormat();
  Checksum checksum;
  checksum.append(bytesOf(fmt::format("{} {}", record["dtype"].as<std::string>(), shape)));
  constexpr std::uint64_t kPiece = 1 << 20;
  for (std::uint64_t at = begin; at < end; at += kPiece) {
    stop.throwIfStopped();
    checksum.append(bytesOf(readPart(file, start + at, std::min(kPiece, end - at))));
  }
  return {name, checksum.hex(),
          std::ranges::all_of(shape, [](auto extent) { return extent <= 1; })};
}

/// The file is the size of its header in eight bytes, that header in JSON, and the tensors.
std::vector<TensorDigest> safetensorsIn(ReadableFile& file, const StopToken& stop) try {
  std::uint64_t size = 0;
  file.readAt(0, std::as_writable_bytes(std::span(&size, 1)));
  if (size > kLargestParsed || 8 + size > file.size()) throw NotThatFormat();
  std::vector<TensorDigest> tensors;
  for (const auto& entry : YAML::Load(readPart(file, 8, size))) {
    const auto name = entry.first.as<std::string>();
    if (name != "__metadata__")
      tensors.push_back(safetensor(file, 8 + size, name, entry.second, stop));
  }
  return tensors;
} catch (const YAML::Exception&) {
  throw NotThatFormat();
}

TensorDigest npyMember(ZipArchive& zip, const std::string& member) {
  Checksum checksum;
  std::string header;
  zip.read(member, [&](std::string_view piece) {
    if (header.empty()) header = piece.substr(0, piece.find('}'));
    checksum.append(bytesOf(piece));
  });
  const bool isScalar = header.find("'shape': ()") != std::string::npos ||
                        header.find("'shape': (1,)") != std::string::npos;
  return {member.substr(0, member.size() - 4), checksum.hex(), isScalar};
}

/// `torch.save` writes NAME/data.pkl, and NAME/data/KEY for each storage that the pickle refers to.
void readZip(const Path& file, const StopToken& stop, OutputContent& content) {
  ZipArchive zip(file, stop);
  const std::vector<std::string> members = zip.members();
  const auto isNpy = [](const std::string& name) { return name.ends_with(".npy"); };
  if (std::ranges::all_of(members, isNpy)) {
    for (const std::string& member : members) content.tensors.push_back(npyMember(zip, member));
    return;
  }
  const std::string root = members.front().substr(0, members.front().find('/') + 1);
  const auto storage = [&](const std::string& key) { return zip.readAll(root + "data/" + key); };
  readPickle(zip.readAll(root + "data.pkl", kLargestParsed), storage, stop, content);
}

}  // namespace

OutputContent contentOf(const Path& path, const StopToken& stop) {
  const std::unique_ptr<ReadableFile> file = FileSystem::posix().open(path);
  const std::string start = readPart(*file, 0, 1 << 16);
  OutputContent content{.size = file->size()};
  try {
    if (start.starts_with("PK\3\4")) {
      readZip(path, stop, content);
    } else if (start.size() > 8 && start[7] == '\0' && start[8] == '{') {
      content.tensors = safetensorsIn(*file, stop);
    } else if (start.starts_with('\x80') && content.size <= kLargestParsed) {
      readPickle(readPart(*file, 0, content.size), {}, stop, content);
    }
  } catch (const NotThatFormat&) {
    content.tensors.clear();
  }
  if (!content.tensors.empty() || !content.checksum.empty()) return content;
  content.checksum = checksumOfFile(FileSystem::posix(), path, stop);
  content.isText = std::ranges::none_of(start, [](unsigned char byte) { return byte < '\t'; });
  content.holdsNumbers = !content.isText || hasFineNumber(start);
  return content;
}

}  // namespace fermata::tools
