// Prints the attention of a translation as a word alignment, in Marian's formats.

#pragma once

#include <span>
#include <string>

namespace fermata::trainer {

struct AlignmentFormat {
  enum class Kind {
    Hard,       ///< Each target token gets one link "SOURCE-TARGET", to the largest weight.
    Threshold,  ///< There is a link for each weight above `threshold`.
    Soft        ///< Each target token gets all its weights, with commas between them.
  };

  Kind kind = Kind::Hard;
  double threshold = 0;
};

/// `weights` has a row of `sourceLength` numbers for each target token.
std::string formatAlignment(std::span<const float> weights, std::size_t sourceLength,
                            const AlignmentFormat& format);

}  // namespace fermata::trainer
