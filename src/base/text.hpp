// Splits text into words, and replaces placeholders in it.

#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace fermata {

/// Calls `visit` for each word. Only spaces separate words.
template <class Visit>
void forEachWord(std::string_view text, Visit visit) {
  // Words are short, so a plain loop is faster than a call of memchr for each.
  for (auto begin = text.begin(); begin != text.end();) {
    const auto end = std::find(begin, text.end(), ' ');
    if (end != begin) visit(std::string_view(begin, end));
    begin = end == text.end() ? end : end + 1;
  }
}

inline std::vector<std::string> splitWords(std::string_view text) {
  std::vector<std::string> words;
  forEachWord(text, [&](std::string_view word) { words.emplace_back(word); });
  return words;
}

/// Replaces each `mark` in `text`. The replacement is not searched for marks again.
inline std::string replaceAll(std::string text, std::string_view mark, std::string_view by) {
  for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += by.size())
    text.replace(at, mark.size(), by);
  return text;
}

}  // namespace fermata
