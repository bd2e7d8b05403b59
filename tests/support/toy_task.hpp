// This file provides a small translation task to train on, and helpers to read a training log.

#pragma once

#include <string>
#include <vector>

#include "support/scratch.hpp"

namespace fermata::test {

using Arguments = std::vector<std::string>;

/// Splits at spaces.
Arguments words(const std::string& text);
Arguments operator+(Arguments first, const Arguments& second);

/// A corpus that can be learnt, whose targets are their sources backwards, and a model to learn it.
class ToyTask {
 public:
  explicit ToyTask(int pairs);

  /// With all that could break an exact resume switched on: dropout, smoothing, warm-up, decay,
  /// clipping, delay and shuffling. The model is `folder`/model.npz; the folder is created.
  Arguments arguments(const std::string& folder, const std::string& more = "") const;
  /// Options to validate on the first few pairs, by a cost and by translating, and keep the best.
  std::string validation() const;
  Path model(const std::string& folder) const { return scratch.path() / folder / "model.npz"; }
  /// The checksums of all that must come out the same: weights, optimizer state, progress and
  /// best models.
  std::string state(const std::string& folder) const;

  Scratch scratch;
};

/// The lines of `log` that report a cost, a score or an epoch, without their times.
std::vector<std::string> trainingLines(const std::string& log);
std::vector<double> costsIn(const std::string& log);

/// Real text and Marian's own outputs, which are not part of the project: the folder named by
/// FERMATA_TEST_DATA, or else ../shared/data beside the source tree. Empty if it is absent.
Path referenceData();

}  // namespace fermata::test
