// The options that `decode` and `score` share.

#include <fmt/format.h>

#include "base/number.hpp"
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kTextOptions{
    "Text",
    {{"vocabs", Files, "SRC TRG", nullptr, "The vocabularies that it was trained with", 'v'},
     {"output", File, "FILE", "stdout",
      "Where to print. From files to a file, a stop loses no work", 'o'},
     {"alignment", Value, "[HOW]", nullptr,
      "Print word alignments too: hard (when bare), soft, or the weight that a link must exceed", 0,
      "hard"},
     {"word-scores", Flag, "", "false", "Print each token's score too"},
     {"max-length", Value, "N", "1000", "Refuse a sentence of more tokens, counting </s>"},
     {"max-length-crop", Flag, "", "false", "Cut such sentences short instead"},
     {"mini-batch", Value, "N", "32", "Sentences that are computed together"},
     {"maxi-batch", Value, "N", "100", "Batches whose sentences are sorted by length together"}}};

const OptionGroup kIdleTextOptions{
    "Without effect",
    {{"workspace", Value, "MB", nullptr, "Memory is taken as batches need it", 'w'},
     {"dim-vocabs", Values, "N N", nullptr, "The sizes are those of the model"}},
    /*idle=*/true};

std::optional<AlignmentFormat> alignmentFormat(const Options& options) {
  using enum AlignmentFormat::Kind;
  if (!options.has("alignment") || options.text("alignment").empty()) return std::nullopt;
  const std::string& how = options.text("alignment");
  const double threshold = parseNumber<double>(how).value_or(0);
  if (how == "soft") return AlignmentFormat{Soft};
  if (how == "hard" || threshold == 1) return AlignmentFormat{Hard};
  if (threshold > 0 && threshold < 1) return AlignmentFormat{Threshold, threshold};
  throw options.error("alignment",
                      fmt::format("takes hard, soft or a number between 0 and 1, not '{}'", how));
}

}  // namespace fermata::trainer
