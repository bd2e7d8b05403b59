// `fermata score`: prints the log probability of each pair of sentences.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "base/number.hpp"
#include "base/text.hpp"
#include "trainer/commands/commands.hpp"
#include "trainer/commands/line_by_line.hpp"
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {
namespace {

using enum OptionKind;

const OptionGroup kScoreOptions{
    "Model and input",
    {{"model", File, "FILE.npz", nullptr, "The model, from Fermata or Marian", 'm'},
     {"models", Files, "FILE.npz", nullptr, "The same"},
     {"train-sets", Files, "SRC TRG", nullptr, "The pairs to score", 't'},
     {"tsv", Flag, "", "false", "They are in one file, or on standard input, with a tab between"},
     {"normalize", Value, "[X]", "0", "Divide by the length to this power (bare: 1)", 'n', "1"},
     {"summary", Value, "[COST]", nullptr,
      "Print only the cost of all: cross-entropy (when bare), ce-sum, ce-mean-words or perplexity",
      0, "cross-entropy"}}};

double totalOfScores(const std::vector<float>& words) {
  return std::accumulate(words.begin(), words.end(), 0.0);
}

void scoreEachPair(LineTask& task, const Options& options, const StopToken& stop) {
  task.compute = [&stop, normalize = options.real("normalize", Range::NotNegative),
                  eachWord = options.flag("word-scores"),
                  alignment = alignmentFormat(options)](const LineBatch& batch) {
    const auto scores = scorePairs(batch.models.first(), batch.pairs, stop);
    std::vector<std::vector<float>> weights;
    if (alignment) weights = alignPairs(batch.models.first(), batch.pairs, stop);
    std::vector<std::string> lines;
    for (std::size_t i = 0; i < scores.size(); ++i) {
      std::string& line = lines.emplace_back(
          fmt::format("{:.6f}", totalOfScores(scores[i]) / std::pow(scores[i].size(), normalize)));
      if (alignment)
        line += " ||| " + formatAlignment(weights[i], batch.pairs[i].source.size(), *alignment);
      if (eachWord) line += fmt::format(" ||| WordScores= {:.5f}", fmt::join(scores[i], " "));
    }
    return lines;
  };
}

/// The result of a pair is its exact cost, and its number of labels.
void sumUpPairs(LineTask& task, const Options& options, const StopToken& stop) {
  using enum CostType;
  const auto type = options.choice<CostType>("summary", {{"cross-entropy", PerSentence},
                                                         {"ce-mean", PerSentence},
                                                         {"ce-sum", Sum},
                                                         {"ce-mean-words", PerLabel},
                                                         {"perplexity", Perplexity}});
  if (alignmentFormat(options) || options.flag("word-scores") ||
      options.real("normalize", Range::NotNegative) > 0)
    throw options.error("summary",
                        "can't be combined with --alignment, --word-scores or --normalize");
  task.compute = [&stop](const LineBatch& batch) {
    std::vector<std::string> results;
    for (const std::vector<float>& words : scorePairs(batch.models.first(), batch.pairs, stop))
      results.push_back(fmt::format("{} {}", -totalOfScores(words), words.size()));
    return results;
  };
  task.add = [](const std::string& result, CostTotals& totals) {
    const Words words = splitWords(result);
    totals.cost += parseNumber<double>(words.at(0)).value();
    totals.labels += parseNumber<std::uint64_t>(words.at(1)).value();
  };
  task.summarise = [type](const CostTotals& totals, std::uint64_t lines) {
    const std::uint64_t count = type == Sum ? 1 : type == PerSentence ? lines : totals.labels;
    const double cost = totals.cost / static_cast<double>(count);
    return fmt::format("{:.6f}\n", type == Perplexity ? std::exp(cost) : cost);
  };
}

void runScore(const Options& options, const StopToken& stop, const Reporter& reporter) {
  LineTask task{textFiles(options, "train-sets")};
  (options.has("summary") ? sumUpPairs : scoreEachPair)(task, options, stop);
  runLineByLine(task, options, stop, reporter);
}

}  // namespace

Command scoreCommand() {
  return {.name = "score",
          .introduction =
              R"(Usage: fermata score -m MODEL.npz -v SRC_VOCAB TRG_VOCAB -t SRC TRG [OPTION...]

Prints, for each pair, the natural log of the probability of its target, with </s>.
)",
          .closing = kTrainedModelHelp,
          .groups = {kScoreOptions, kTextOptions, kDeviceOptions, kGeneralOptions, kModelOptions,
                     kIdleTextOptions},
          .run = withGeneralOptions(runScore),
          .alias = "marian-scorer"};
}

}  // namespace fermata::trainer
