#include "base/paths.hpp"
#include "checkpoint/lane_reader.hpp"
#include "checkpoint/verification.hpp"

namespace fermata {
namespace {

const FileRecord& recordOf(const Generation& generation, const std::string& name) {
  if (const auto found = generation.files.find(name); found != generation.files.end())
    return found->second;
  throw InputError("checkpoint " + inQuotes(generation.directory) + " has no file '" + name + "'");
}

}  // namespace

Path Generation::path(const std::string& name) const {
  if (folders.contains(name)) {
    const std::string prefix = name + '/';
    for (auto file = files.lower_bound(prefix);
         load && file != files.end() && file->first.starts_with(prefix); ++file) {
      load->verify(*this, file->first);
    }
  } else {
    recordOf(*this, name);
    if (load) load->verify(*this, name);
  }
  return directory / name;
}

std::string Generation::read(const std::string& name) const {
  if (!load) return readFile(*fileSystem, path(name));
  std::string content(recordOf(*this, name).size, '\0');
  readInto(name, std::as_writable_bytes(std::span(content)));
  return content;
}

void Generation::readInto(const std::string& name, std::span<std::byte> buffer) const {
  if (const std::uint64_t size = recordOf(*this, name).size; size != buffer.size()) {
    throw InputError(inQuotes(directory / name) + " has " + std::to_string(size) +
                     " bytes, but the state has " + std::to_string(buffer.size()));
  }
  readRanges(name, {{0, buffer}});
}

void Generation::readRanges(const std::string& name, const std::vector<ReadTarget>& targets) const {
  const Path file = directory / name;
  const std::uint64_t size = recordOf(*this, name).size;
  for (const ReadTarget& target : targets) {
    if (target.offset > size || target.memory.size() > size - target.offset)
      throw InputError(inQuotes(file) + " has only " + std::to_string(size) + " bytes");
  }
  if (load && load->verify(*this, name, targets)) return;
  const StopToken stop = load ? load->stop() : StopToken();
  if (detail::readInLanes(*fileSystem, file, {.targets = targets, .lanes = lanes}, stop).size <
      size)
    throw InputError(inQuotes(file) + " has been cut short since it was verified");
}

}  // namespace fermata
