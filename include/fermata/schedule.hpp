// Describes what a run has done so far, and when it reports, validates, saves and ends. All types
// here are plain values, which any thread may use.

#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fermata/prefetch.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

/// Labels are whatever `BatchSize::labels` counts, such as target tokens.
enum class Unit { Updates, Labels, Epochs };

/// An amount of training. A count of 0 means "never".
struct Amount {
  std::uint64_t count = 0;
  Unit unit = Unit::Updates;

  bool operator==(const Amount&) const = default;
};

/// Reads an amount such as "5000", "2ku", "10e" or "1.5Gt". The number may be followed by k, M or
/// G, and then by u for updates (the default), t for labels or e for epochs. Throws `InputError`.
Amount parseAmount(std::string_view text);
/// Reads "90", "500ms", "30s", "15min", "1.5h" or "2d". A bare number is seconds. Throws
/// `InputError`.
std::chrono::milliseconds parseDuration(std::string_view text);

/// Everything that the scheduler carries across a resume.
struct Progress {
  std::uint64_t updates = 0;
  std::uint64_t labels = 0;
  std::uint64_t samplesInEpoch = 0;
  /// The position just after the last batch that was applied. Its epoch is the number of completed
  /// epochs.
  Cursor cursor = {};
  bool finished = false;  ///< The schedule had ended. A longer schedule takes the run further.

  /// These two mark work that is still due at this update, because a stop came during its
  /// validation.
  bool validationDue = false;
  bool saveDue = false;
  bool validated = false;  ///< A validation has been completed since the last update.

  std::uint64_t in(Unit unit) const;

  bool operator==(const Progress&) const = default;
};

/// These convert `Progress` to and from versioned YAML. Parsing throws `InputError`.
std::string formatProgress(const Progress& progress);
Progress parseProgress(std::string_view yaml);

/// The rate is base × min(1, t / warmup) × min(1, √(inverseSqrt / t)), where t is the progress so
/// far.
struct LearningRate {
  double base = 1e-4;
  Amount warmup = {};
  Amount inverseSqrt = {};
  /// If it is above 0, the decay starts here instead, with the same shape. It has the unit of
  /// `inverseSqrt`.
  std::uint64_t inverseSqrtStart = 0;
  bool warmupCycles = false;  ///< The warm-up starts again each time that it has reached the top.

  /// Returns the rate of the update that follows `progress`.
  double at(const Progress& progress) const;
};

struct Schedule {
  /// The run ends at the first of these that it reaches. If there are none, only a stop ends it.
  std::vector<Amount> endAfter = {};
  Amount reportEvery = {};
  std::uint64_t reportFirst = 0;  ///< Also report after each of the first N updates.
  /// A run that validates also does so at its end, unless it has just validated.
  Amount validateEvery = {};
  Amount saveEvery = {};
  /// Also save when this much time has passed since the last save began. 0 means never.
  std::chrono::milliseconds saveInterval = std::chrono::minutes(15);
  LearningRate learningRate = {};
  /// Also save at each multiple of this, and keep that generation for good.
  Amount keepEvery = {};
  /// If these are set, they say when the process will be killed: this long after a stop, or at this
  /// time. A stop that has no time for a new save then finishes the one that is under way. They
  /// stop nothing themselves, as `ExitGuard` and `TimeLimitPlanner` do.
  std::chrono::milliseconds grace{0};
  std::optional<std::chrono::steady_clock::time_point> deadline = {};

  bool endsAt(const Progress& progress) const;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
