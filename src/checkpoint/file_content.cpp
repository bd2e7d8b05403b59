#include "fermata/file_content.hpp"

#include <utility>

namespace fermata {

FileContent& FileContent::append(Bytes memory, DeviceMemory* device, Inspector inspect) {
  parts.push_back({memory.size(), memory.data(), device, nullptr, std::move(inspect)});
  return *this;
}

FileContent& FileContent::append(std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  parts.push_back({owner->size(), bytesOf(*owner).data(), nullptr, owner});
  return *this;
}

FileContent& FileContent::appendComputed(std::size_t size, std::function<std::string()> compute) {
  parts.push_back({.size = size, .compute = std::move(compute)});
  return *this;
}

std::uint64_t FileContent::size() const {
  std::uint64_t sum = 0;
  for (const Part& part : parts) sum += part.size;
  return sum;
}

}  // namespace fermata
