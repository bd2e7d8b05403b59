#include <charconv>
#include <cmath>

#include "fermata/schedule.hpp"

namespace fermata {
namespace {

/// Takes the last character of `text` if it is one of `letters`.
bool takeSuffix(std::string_view& text, std::string_view letters) {
  if (text.empty() || letters.find(text.back()) == std::string_view::npos) return false;
  text.remove_suffix(1);
  return true;
}

Unit takeUnit(std::string_view& text) {
  if (takeSuffix(text, "t")) return Unit::Labels;
  if (takeSuffix(text, "e")) return Unit::Epochs;
  takeSuffix(text, "u");
  return Unit::Updates;
}

double takeFactor(std::string_view& text) {
  if (takeSuffix(text, "kK")) return 1e3;
  if (takeSuffix(text, "mM")) return 1e6;
  if (takeSuffix(text, "gG")) return 1e9;
  return takeSuffix(text, "T") ? 1e12 : 1;
}

}  // namespace

Amount parseAmount(std::string_view text) {
  std::string_view digits = text;
  const Unit unit = takeUnit(digits);
  const double factor = takeFactor(digits);

  double number = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, number);
  const double count = number * factor;
  constexpr double kLargestExact = 0x1p53;
  // The tolerance covers the rounding of "1.1k", and nothing that a person would write.
  const bool whole = std::abs(count - std::round(count)) <= count * 1e-15;
  if (parsed.ec != std::errc() || parsed.ptr != end || !whole || count >= kLargestExact) {
    throw InputError("'" + std::string(text) +
                     "' is not a whole amount such as 5000, 2ku (updates), 10e (epochs) or 1Gt "
                     "(target labels)");
  }
  return {static_cast<std::uint64_t>(std::round(count)), unit};
}

}  // namespace fermata
