// Reads and writes numbers in the same way whatever the process's locale is.

#pragma once

#include <charconv>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace fermata {

/// Parses all of `text` as a number. Returns nothing if it isn't one, or if `Number` can't hold it.
template <class Number, class... Base>
std::optional<Number> parseNumber(std::string_view text, Base... base) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number, base...);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return number;
}

inline double secondsIn(std::chrono::duration<double> time) { return time.count(); }

/// Formats `value` as printf's "%.*f" would in the C locale, or as its "%.*g".
inline std::string formatNumber(double value, int precision,
                                std::chars_format format = std::chars_format::fixed) {
  char text[400];  // The largest double has 309 digits.
  return {text, std::to_chars(text, std::end(text), value, format, precision).ptr};
}

}  // namespace fermata
