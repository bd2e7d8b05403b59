// This file reads the simple YAML or JSON mappings that configs and vocabularies use.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

inline constexpr std::size_t kLargestFlatYaml = 64 << 20;  ///< The largest file, in bytes.

struct YamlEntry {
  std::string key;
  std::vector<std::string> values;  ///< A scalar has one value, and null has none.
  std::uint64_t line = 0;
};

/// Reads a YAML or JSON mapping whose values are scalars or lists of scalars. All text stays as it
/// was written, even a key that is spelt `null`. Throws `Stopped`, or an `InputError` that names
/// the file and line.
void readFlatYaml(const Path& file, const StopToken& stop,
                  const std::function<void(const YamlEntry&)>& visit);

/// Reads a `.yml` vocabulary in the same way. It also takes what Marian writes although it isn't
/// YAML: words that aren't UTF-8, words of any length, and a wrongly encoded DEL.
void readYamlVocabulary(const Path& file, const StopToken& stop,
                        const std::function<void(const YamlEntry&)>& visit);

}  // namespace fermata::trainer
