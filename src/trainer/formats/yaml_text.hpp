// Writes a user's text as a YAML or JSON scalar that reads back byte for byte. yaml-cpp's emitter
// can't be used, because it replaces characters such as U+FFFF, and all bytes that aren't UTF-8.

#pragma once

#include <string>
#include <string_view>

namespace fermata::trainer {

/// Returns `text` in double quotes. Text that isn't UTF-8, as a file name may be, becomes
/// `!!binary`, which `readFlatYaml` can read.
std::string yamlText(std::string_view text);
/// `text` must be UTF-8.
std::string jsonText(std::string_view text);

/// Base64 lets a YAML file hold bytes that need not be text.
std::string toBase64(std::string_view bytes);
std::string fromBase64(const std::string& text);

}  // namespace fermata::trainer
