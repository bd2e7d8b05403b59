#pragma once

#include <string>
#include <string_view>

// Users' text as a scalar that reads back byte for byte. yaml-cpp's emitter replaces some
// characters, such as U+FFFF, and all bytes that aren't UTF-8.
namespace fermata::trainer {

/// In double quotes. A file name that isn't UTF-8 becomes `!!binary`, which `readFlatYaml` knows.
std::string yamlText(std::string_view text);
/// `text` must be UTF-8.
std::string jsonText(std::string_view text);

/// Base64 lets a YAML file hold bytes that need not be text.
std::string toBase64(std::string_view bytes);
std::string fromBase64(const std::string& text);

}  // namespace fermata::trainer
