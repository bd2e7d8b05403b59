#pragma once

#include <yaml-cpp/yaml.h>

#include <optional>

#include "fermata/file_system.hpp"

// YAML for work in progress, which only saves time: what can't be trusted is done again.
namespace fermata::trainer {

/// Adds a version and a checksum, and puts the file in place durably. Throws `std::system_error`.
void writeSealed(FileSystem& files, const Path& file, int version, const YAML::Node& mapping);

/// Nothing if the file is missing, damaged or of another version.
std::optional<YAML::Node> readSealed(FileSystem& files, const Path& file, int version);

/// For bytes that need not be text.
std::string toBase64(std::string_view bytes);
std::string fromBase64(const std::string& text);

}  // namespace fermata::trainer
