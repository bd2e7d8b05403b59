// This file parses what a training pair may have beside its text: a word alignment, and weights.

#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace fermata::trainer {

/// Says that a target token translates a source token. Positions count from 0.
struct WordLink {
  std::int32_t source, target;

  bool operator==(const WordLink&) const = default;
};

struct Annotations {
  std::vector<WordLink> links;  ///< They are sorted by target. There is none without an alignment.
  /// The factor of the loss: none, one for the whole target, or one for each of its tokens.
  std::vector<float> weights;
};

/// The number of tokens on each side, without the end token.
struct PairLengths {
  std::array<std::size_t, 2> whole;
  std::array<std::size_t, 2> kept;  ///< What --max-length-crop has left.
};

// These two throw an `InputError` that gives only the cause.

/// Parses links such as "0-0 2-1". As in Marian, the two end tokens get a link of their own.
std::vector<WordLink> parseAlignment(std::string_view text, const PairLengths& lengths);
/// Parses one number, or with `eachWord` one for each target token. The end token gets 1 then.
std::vector<float> parseWeights(std::string_view text, bool eachWord, const PairLengths& lengths);

}  // namespace fermata::trainer
