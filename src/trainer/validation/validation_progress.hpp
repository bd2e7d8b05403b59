// Saves the progress of an unfinished validation, so that a resumed run can continue it.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"

namespace fermata::trainer {

/// What one validation has done so far. It outlives a stop, in a file beside the checkpoints.
struct ValidationProgress {
  std::string subject;  ///< A checksum of the weights, the text and the options.
  std::size_t scoredGroups = 0;
  double cost = 0;
  std::size_t translatedGroups = 0;
  std::vector<std::string> translations;  ///< It has one entry for each sentence.
  std::map<std::string, double> scores;   ///< They are keyed by the metric's name.

  std::size_t steps() const { return scoredGroups + translatedGroups + scores.size(); }
};

/// Returns the saved progress if the file is valid and has the same `subject`, or else empty
/// progress.
ValidationProgress readValidationProgress(FileSystem& files, const Path& file,
                                          const std::string& subject);
/// Throws `std::system_error`.
void writeValidationProgress(FileSystem& files, const Path& file,
                             const ValidationProgress& progress);

}  // namespace fermata::trainer
