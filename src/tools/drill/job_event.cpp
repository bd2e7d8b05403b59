#include "tools/drill/job_event.hpp"

#include <cctype>

namespace fermata::tools {

EventKind kindOf(const JobEvent& event) {
  return {event.activity,
          event.activity == Activity::Printed ? event.subject : patternOfPath(event.subject)};
}

std::string patternOfPath(std::string_view path) {
  std::string pattern;
  for (const char character : path) {
    const bool isDigit = std::isdigit(static_cast<unsigned char>(character)) != 0;
    if (!isDigit || !pattern.ends_with('#')) pattern += isDigit ? '#' : character;
  }
  return pattern;
}

std::string patternOfLine(std::string_view line) {
  constexpr std::size_t kLetters = 12;
  std::string pattern;
  bool inNumber = false;  // Its exponent and its unit may vary too.
  for (const unsigned char character : line) {
    inNumber = std::isdigit(character) != 0 || (inNumber && std::isalpha(character) != 0);
    if (!inNumber && std::isalpha(character) != 0) pattern += static_cast<char>(character);
    if (pattern.size() == kLetters) break;
  }
  return pattern;
}

bool liesIn(const std::set<std::string>& patterns, std::string_view path) {
  for (std::string pattern = patternOfPath(path);; pattern.resize(pattern.rfind('/'))) {
    if (patterns.contains(pattern)) return true;
    if (pattern.find('/') == std::string::npos) return false;
  }
}

}  // namespace fermata::tools
