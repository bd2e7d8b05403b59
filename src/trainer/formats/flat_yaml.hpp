#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

inline constexpr std::size_t kLargestFlatYaml = 64 << 20;  ///< In bytes.

struct YamlEntry {
  std::string key;
  std::vector<std::string> values;  ///< One for a scalar, and none for null.
  std::uint64_t line = 0;
};

/// Reads a YAML or JSON mapping whose values are scalars or lists of scalars, which is what configs
/// and vocabularies are. All text stays as it was written, a key spelt `null` too. Throws
/// `Stopped`, or an `InputError` that names the file and line.
void readFlatYaml(const Path& file, const StopToken& stop,
                  const std::function<void(const YamlEntry&)>& visit);

}  // namespace fermata::trainer
