// Builds the arrays that `exec` takes. A child may not allocate, so this comes before the fork.

#pragma once

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <string>
#include <system_error>
#include <vector>

namespace fermata::detail {

/// A shell uses the same two statuses.
inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;

[[noreturn]] inline void failToRun(int error = errno) {
  throw std::system_error(error, std::generic_category(), "cannot run a child process");
}

/// Returns the host's environment, with `more` added or in place of its own values.
inline std::vector<std::string> environmentWith(const std::map<std::string, std::string>& more) {
  std::vector<std::string> entries;
  entries.reserve(more.size());
  for (const auto& [name, value] : more) entries.emplace_back(name + "=").append(value);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!more.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  return entries;
}

inline std::vector<char*> pointersTo(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace fermata::detail
