#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fermata/prefetch.hpp"

// What a run has done, and what it is to do when. These are plain values, for any thread.
namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

/// Labels are whatever `BatchSize::labels` counts: target tokens, say.
enum class Unit { Updates, Labels, Epochs };

/// A stretch of training. A count of 0 means "never".
struct Amount {
  std::uint64_t count = 0;
  Unit unit = Unit::Updates;

  bool operator==(const Amount&) const = default;
};

/// Reads "5000", "2ku", "10e" or "1.5Gt": a number, then perhaps k, M or G, then perhaps u for
/// updates (the default), t for labels or e for epochs. Throws `InputError`.
Amount parseAmount(std::string_view text);
/// Reads "90", "500ms", "30s", "15min", "1.5h" or "2d". A bare number is seconds. Throws
/// `InputError`.
std::chrono::milliseconds parseDuration(std::string_view text);

/// Everything that the scheduler carries across a resume.
struct Progress {
  std::uint64_t updates = 0;
  std::uint64_t labels = 0;
  std::uint64_t samplesInEpoch = 0;
  /// Just after the last batch applied. Its epoch is the number of whole epochs.
  Cursor cursor = {};
  bool finished = false;  ///< The schedule had ended. A longer schedule takes the run further.

  /// What this update is still owed, because a stop came during its validation.
  bool validationDue = false;
  bool saveDue = false;
  bool validated = false;  ///< Since the last update.

  std::uint64_t in(Unit unit) const;

  bool operator==(const Progress&) const = default;
};

/// `Progress` as versioned YAML. Parsing throws `InputError`.
std::string formatProgress(const Progress& progress);
Progress parseProgress(std::string_view yaml);

/// base × min(1, t / warmup) × min(1, √(inverseSqrt / t)), where t is the progress so far.
struct LearningRate {
  double base = 1e-4;
  Amount warmup = {};
  Amount inverseSqrt = {};
  /// Moves the start of the decay here, keeping its shape. In the unit of `inverseSqrt`.
  std::uint64_t inverseSqrtStart = 0;

  /// The rate of the update that follows `progress`.
  double at(const Progress& progress) const;
};

struct Schedule {
  /// Whichever comes first. With none, only a stop ends the run.
  std::vector<Amount> endAfter = {};
  Amount reportEvery = {};
  std::uint64_t reportFirst = 0;  ///< Also report after each of this many first updates.
  /// A run that validates at all does so at its end too, unless it just has.
  Amount validateEvery = {};
  Amount saveEvery = {};
  /// Also save once this long has passed since the last save began. 0 for never.
  std::chrono::milliseconds saveInterval = std::chrono::minutes(15);
  LearningRate learningRate = {};

  bool endsAt(const Progress& progress) const;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
