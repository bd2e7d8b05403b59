// The options that give each training pair a word alignment or weights.

#include <fmt/format.h>

#include "base/number.hpp"
#include "base/paths.hpp"
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kAnnotationOptions{
    "Alignments and weights",
    {{"guided-alignment", File, "FILE", "none",
      "Word alignments for one attention head to learn. With --tsv, a field's number from 0"},
     {"guided-alignment-weight", Value, "X", "0.1", "The factor of that loss"},
     {"multi-loss-type", Value, "TYPE", "sum",
      "Add that loss as it is (sum), or times the batch's labels over its links (scaled)"},
     {"data-weighting", File, "FILE", "",
      "Factors of the loss. With --tsv, a field's number from 0"},
     {"data-weighting-type", Value, "TYPE", "sentence", "One for each sentence, or for each word"},
     {"tsv-fields", Value, "N", "0", "Only checked against the fields that the options imply"}}};

namespace {

std::optional<Column> columnOf(const Options& options, const char* name, const TextFiles& files) {
  const std::string& value = options.text(name);
  if (value.empty() || value == "none") return std::nullopt;
  if (files.paths.size() == 1 && parseNumber<int>(value))
    return Column{.field = options.integer(name, 0, 3)};
  if (isStandardInput(value)) throw options.error(name, "can't be read from standard input");
  return Column{value};
}

}  // namespace

bool namesNoFile(std::string_view name, const std::string& value) {
  if (name == "mirror") return isRemote(value);
  return (name == "guided-alignment" || name == "data-weighting") &&
         (value == "none" || parseNumber<int>(value));
}

void readAnnotationOptions(const Options& options, TrainSettings& train) {
  TextFiles& files = train.corpus.files;
  files.alignments = columnOf(options, "guided-alignment", files);
  files.weights = columnOf(options, "data-weighting", files);
  std::optional<int> taken;
  for (const auto& [name, column] :
       {std::pair{"guided-alignment", files.alignments}, {"data-weighting", files.weights}}) {
    if (!column || !column->file.empty()) continue;
    if (column->field >= files.fields() || column->field == std::exchange(taken, column->field)) {
      throw options.error(name, fmt::format("needs a field of its own, from 0 to {}, not {}",
                                            files.fields() - 1, column->field));
    }
  }
  if (const int fields = options.size("tsv-fields", 0);
      fields != 0 && files.paths.size() == 1 && fields != files.fields()) {
    throw options.error("tsv-fields", fmt::format("is {}, but the other options ask for {} fields",
                                                  fields, files.fields()));
  }
  train.corpus.weighsWords =
      options.choice<bool>("data-weighting-type", {{"sentence", false}, {"word", true}});
  train.alignmentLoss = {
      options.real("guided-alignment-weight", Range::NotNegative),
      options.choice<bool>("multi-loss-type", {{"sum", false}, {"scaled", true}})};
}

}  // namespace fermata::trainer
