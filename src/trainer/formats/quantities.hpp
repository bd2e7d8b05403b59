#pragma once

#include <chrono>
#include <string_view>

#include "fermata/schedule.hpp"

// Amounts and times, as options spell them. Both parsers throw `InputError`.
namespace fermata::trainer {

/// Reads "5000", "2ku", "10e" or "1.5Gt": a number, then perhaps k, M or G, then perhaps u for
/// updates (the default), t for labels or e for epochs.
Amount parseAmount(std::string_view text);

/// Reads "90", "500ms", "30s", "15min", "1.5h" or "2d". A bare number is seconds.
std::chrono::milliseconds parseDuration(std::string_view text);

}  // namespace fermata::trainer
