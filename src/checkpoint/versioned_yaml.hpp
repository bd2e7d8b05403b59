// Implements the two ways in which Fermata's own YAML files carry a format version.
//
// A file of state has a `version` key, and a later version is an error. A file that only saves
// time is "sealed": its first line has a version and a checksum, and if either is wrong, the file
// is ignored and the work is done again.

#pragma once

#include <yaml-cpp/yaml.h>

#include <optional>
#include <string>

#include "fermata/file_system.hpp"

namespace fermata {

/// Reads a count whatever the host's locale is, which yaml-cpp does not. It skips thousands
/// separators, which files of release 0.1.0 may have. Throws `YAML::Exception`.
std::uint64_t parseCount(std::string text);
inline std::uint64_t countIn(const YAML::Node& node) { return parseCount(node.as<std::string>()); }

/// Throws an `InputError` that starts with `subject` if `node` has a later version than `known`.
/// Throws `YAML::Exception` if it has none, or one before `oldest`, the first that was released.
void requireVersion(const YAML::Node& node, std::uint64_t known, const std::string& subject,
                    std::uint64_t oldest = 1);

/// Puts a sealed file in place, and syncs it. Throws `std::system_error`.
void writeSealed(FileSystem& files, const Path& file, int version, const YAML::Node& mapping);
/// Returns nothing if the file is missing, damaged or of another version.
std::optional<YAML::Node> readSealed(FileSystem& files, const Path& file, int version);

}  // namespace fermata
