#include "fermata/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/number.hpp"

namespace fermata {
namespace {

/// Removes the last character of `text` if it is one of `letters`, and returns whether it did.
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

double takeMilliseconds(std::string_view& text) {
  using TimeUnit = std::pair<std::string_view, double>;
  for (const auto& [name, milliseconds] :
       {TimeUnit{"ms", 1}, {"s", 1e3}, {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}}) {
    if (!text.ends_with(name)) continue;
    text.remove_suffix(name.size());
    return milliseconds;
  }
  return 1e3;
}

/// Returns NaN unless all of `digits` is a number.
double numberIn(std::string_view digits) { return parseNumber<double>(digits).value_or(NAN); }

}  // namespace

std::chrono::milliseconds parseDuration(std::string_view text) {
  std::string_view digits = text;
  const double unit = takeMilliseconds(digits);
  const std::chrono::duration<double, std::milli> time(numberIn(digits) * unit);
  // The bound keeps sums of times within the clock's range.
  if (std::isnan(time.count()) || time.count() < 0 || time > std::chrono::years(50)) {
    throw InputError("'" + std::string(text) + "' is not a time such as 30s, 15min, 1.5h or 2d");
  }
  // Only 0 itself may mean "never".
  return std::chrono::milliseconds(time.count() > 0 ? std::max(1L, std::lround(time.count())) : 0);
}

Amount parseAmount(std::string_view text) {
  std::string_view digits = text;
  const Unit unit = takeUnit(digits);
  const double factor = takeFactor(digits);
  const double count = numberIn(digits) * factor;
  constexpr double kLargestExact = 0x1p53;
  // The tolerance covers the rounding of "1.1k", and nothing that a person would write.
  const bool whole = std::abs(count - std::round(count)) <= count * 1e-15;
  if (!whole || count >= kLargestExact) {
    throw InputError("'" + std::string(text) +
                     "' is not a whole amount such as 5000, 2ku (updates), 10e (epochs) or 1Gt "
                     "(target labels)");
  }
  return {static_cast<std::uint64_t>(std::round(count)), unit};
}

}  // namespace fermata
