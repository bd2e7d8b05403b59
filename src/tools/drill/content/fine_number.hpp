// Recognises numbers that two different models would hardly share, such as a loss or a hash.

#pragma once

#include <string_view>

namespace fermata::tools {

/// Whether `value`, known to this many significant digits, is more than a round number or a ratio
/// of counts. An accuracy is such a ratio, and may well be the same for another model.
bool isFineNumber(double value, int digits);

/// Whether `text` has a fine number, a long integer or a hash.
bool hasFineNumber(std::string_view text);

}  // namespace fermata::tools
