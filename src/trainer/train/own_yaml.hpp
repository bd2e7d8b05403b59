#pragma once

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include "fermata/errors.hpp"
#include "fermata/file_system.hpp"
#include "trainer/marian/option_values.hpp"

// What the YAML files that the trainer writes for itself have in common.

namespace fermata::trainer {

/// Throws `InputError` if `node` has a later version, or `YAML::Exception` if it has none.
inline void requireVersion(const YAML::Node& node, int known, const Path& file) {
  if (const int version = node["version"].as<int>(); version > known) {
    throw InputError(
        fmt::format("'{}' has format version {}, which needs a later release of Fermata",
                    file.string(), version));
  }
}

/// Values are quoted, since a checksum can look like a number.
inline void emitQuotedMap(YAML::Emitter& out, const char* key, const OptionValues& facts) {
  out << key << YAML::BeginMap;
  for (const auto& [name, value] : facts) out << name << YAML::DoubleQuoted << value;
  out << YAML::EndMap;
}

}  // namespace fermata::trainer
