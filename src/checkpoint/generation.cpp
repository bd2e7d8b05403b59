#include "fermata/checkpoint.hpp"

namespace fermata {

Path Generation::path(const std::string& name) const {
  if (!files.contains(name))
    throw InputError("checkpoint '" + directory.string() + "' has no file '" + name + "'");
  return directory / name;
}

std::string Generation::read(const std::string& name) const {
  return readFile(*fileSystem, path(name));
}

void Generation::readInto(const std::string& name, std::span<std::byte> buffer) const {
  const Path file = path(name);
  if (const std::uint64_t size = files.at(name).size; size != buffer.size()) {
    throw InputError("'" + file.string() + "' has " + std::to_string(size) +
                     " bytes, but the state has " + std::to_string(buffer.size()));
  }
  if (fileSystem->open(file)->readAt(0, buffer) != buffer.size())
    throw InputError("'" + file.string() + "' has been cut short since it was verified");
}

}  // namespace fermata
