#include "tools/drill/content/fine_number.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/number.hpp"

namespace fermata::tools {
namespace {

/// The convergents of a continued fraction are the best ratios for their denominators.
bool isNearRatio(double value, double largestDenominator, double tolerance) {
  double denominator = 1;
  double previous = 0;
  for (double rest = value; denominator <= largestDenominator;) {
    const double numerator = value * denominator;
    if (std::abs(numerator - std::round(numerator)) <= tolerance * numerator) return true;
    rest = 1 / (rest - std::floor(rest));
    previous = std::exchange(denominator, std::floor(rest) * denominator + previous);
  }
  return false;
}

bool isFineWord(std::string_view word) {
  constexpr std::string_view kDecimalDigits = "0123456789";
  if (word.find_first_not_of(kDecimalDigits) == std::string_view::npos) return word.size() >= 9;
  if (word.size() >= 16 && word.find_first_not_of("0123456789abcdef") == std::string_view::npos)
    return true;
  const auto value = parseNumber<double>(word);
  const std::string_view mantissa = word.substr(0, word.find('e'));
  const std::size_t first = std::min(mantissa.find_first_not_of("0."), mantissa.size());
  const auto digits =
      std::ranges::count_if(mantissa.substr(first), [](char one) { return one != '.'; });
  return value && isFineNumber(*value, static_cast<int>(digits));
}

}  // namespace

bool isFineNumber(double value, int digits) {
  value = std::abs(value);
  if (digits < 7 || !std::isnormal(value)) return false;
  // The limits leave at most one chance in a hundred that any other number is taken for a ratio.
  const double scaled = value / std::pow(10, std::ceil(std::log10(value)));
  digits = std::min(digits, 15);
  const bool wasFloat = static_cast<float>(value) == value;
  return !isNearRatio(scaled, std::pow(10, 0.5 * digits - 1.5), std::pow(10, 1 - digits)) &&
         !(wasFloat && isNearRatio(scaled, 300, 1.2e-7));
}

bool hasFineNumber(std::string_view text) {
  const auto isPartOfWord = [&](std::size_t at) {
    const bool isExponentsSign =
        (text[at] == '-' || text[at] == '+') && at > 0 && text[at - 1] == 'e';
    return std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '.' ||
           isExponentsSign;
  };
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = ++end) {
    while (end < text.size() && isPartOfWord(end)) ++end;
    if (isFineWord(text.substr(begin, end - begin))) return true;
  }
  return false;
}

}  // namespace fermata::tools
