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

/// A corpus whose targets are their sources backwards, and a small model that can learn it.
class ToyTask {
 public:
  explicit ToyTask(int pairs);

  /// Returns options that turn on everything that could break an exact resume: dropout, smoothing,
  /// warm-up, decay, clipping, delay and shuffling. The model is `folder`/model.npz, and the folder
  /// is created.
  Arguments arguments(const std::string& folder, const std::string& more = "") const;
  /// Returns options that validate on the first few pairs, by a cost and by translating, and keep
  /// the best models.
  std::string validation() const;
  /// Returns the options of a student: an SSRU decoder with tied layers, guided alignment, weights,
  /// quantisation, a cycling warm-up and the watch for divergence.
  std::string student() const;
  /// Returns options that train on another text instead, with subword sampling.
  std::string sampledSubwords() const;
  /// Joins some of src.txt, trg.txt, links.txt and weights.txt with tabs, as `paste` does.
  std::string columns(const std::string& names) const;
  Path model(const std::string& folder) const { return scratch.path() / folder / "model.npz"; }
  /// Returns the checksums of all that an exact resume must reproduce: weights, optimizer state,
  /// progress and best models.
  std::string state(const std::string& folder) const;

  Scratch scratch;
};

/// Returns the lines of `log` that report a cost, a score or an epoch, without their times.
std::vector<std::string> trainingLines(const std::string& log);
std::vector<double> costsIn(const std::string& log);

/// Returns the folder with real text and Marian's own outputs, which are not part of the project.
/// It is FERMATA_TEST_DATA, or else ../shared/data beside the source tree. The path is empty if the
/// data is absent.
Path referenceData();

}  // namespace fermata::test
