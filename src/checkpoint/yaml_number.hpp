#pragma once

#include <yaml-cpp/yaml.h>

#include <charconv>
#include <cstdint>
#include <string>

// yaml-cpp reads and writes numbers in the host's global locale, so the component's files don't
// leave that to it.
namespace fermata::detail {

/// Passes over thousands separators, which files of release 0.1.0 may have. Throws
/// `YAML::Exception`.
inline std::uint64_t parseCount(std::string text) {
  const auto isDigit = [](char c) { return c >= '0' && c <= '9'; };
  if (text.empty() || !isDigit(text.front())) throw YAML::BadConversion(YAML::Mark::null_mark());
  std::erase_if(text, [&](char c) { return !isDigit(c) && (c < 'A' || c > 'z'); });
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || *end != 0) throw YAML::BadConversion(YAML::Mark::null_mark());
  return count;
}

inline std::uint64_t countIn(const YAML::Node& node) { return parseCount(node.as<std::string>()); }

}  // namespace fermata::detail
