#include "trainer/formats/yaml_text.hpp"

#include <fmt/format.h>
#include <utf8/checked.h>
#include <yaml-cpp/binary.h>

namespace fermata::trainer {
namespace {

/// YAML reads these characters as line breaks, or allows them only as escapes.
bool needsEscape(std::uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || code == 0x2028 || code == 0x2029 ||
         code == 0xFEFF || code == 0xFFFE || code == 0xFFFF;
}

std::string quotedScalar(std::string_view text, bool json) {
  std::string result = "\"";
  for (const auto* next = text.begin(); next != text.end();) {
    const auto* const start = next;
    const std::uint32_t code = utf8::next(next, text.end());
    if (needsEscape(code)) {
      // CTranslate2's reader of vocabularies knows only the short form.
      result +=
          json || code > 0xFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\x{:02x}", code);
    } else {
      if (code == '"' || code == '\\') result += '\\';
      result.append(start, next);
    }
  }
  return result + '"';
}

}  // namespace

std::string toBase64(std::string_view bytes) {
  return YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::string fromBase64(const std::string& text) {
  const std::vector<unsigned char> bytes = YAML::DecodeBase64(text);
  return {bytes.begin(), bytes.end()};
}

std::string yamlText(std::string_view text) {
  if (!utf8::is_valid(text.begin(), text.end())) return "!!binary \"" + toBase64(text) + "\"";
  return quotedScalar(text, /*json=*/false);
}

std::string jsonText(std::string_view text) { return quotedScalar(text, /*json=*/true); }

}  // namespace fermata::trainer
