// Writes and parses a generation's manifest, which lists the size and checksum of each file.

#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "fermata/checkpoint.hpp"

namespace fermata::detail {

inline constexpr const char* kManifestName = "manifest.yml";
inline constexpr const char* kKeptForGoodLine = "kept-for-good: true\n";

/// Thrown when a generation has changed since it was committed.
class Damaged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Whether a generation may hold a file or a folder of this name, at its top level.
bool isMemberName(std::string_view name);

/// A file name can hold any bytes. yaml-cpp reads them back unchanged, but its emitter would
/// replace any that aren't valid text.
std::string quotedName(std::string_view name);

/// `more` is further lines of YAML, which the checksum covers too.
std::string formatManifest(const Generation& generation, std::string_view more = {});

/// Reads the manifest of the generation in `directory`. Throws `Damaged`, or `InputError` if the
/// manifest is valid but has a later format.
Generation parseManifest(std::string_view text, const Path& directory);

}  // namespace fermata::detail
