#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace fermata::trainer {

/// The number that all of `text` spells, whatever the locale, if `Number` can hold it.
template <class Number, class... Base>
std::optional<Number> parseNumber(std::string_view text, Base... base) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number, base...);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return number;
}

}  // namespace fermata::trainer
