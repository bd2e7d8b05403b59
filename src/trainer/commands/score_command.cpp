// `fermata score`: prints the log probability of each pair of sentences.
#include <numeric>

#include "trainer/commands/commands.hpp"
#include "trainer/commands/line_by_line.hpp"

namespace fermata::trainer {
namespace {

const OptionGroup kScoreOptions{
    "Model and input",
    {{"model", File, "FILE.npz", nullptr, "The model, from Fermata or Marian", 'm'},
     {"models", Files, "FILE.npz", nullptr, "The same"},
     {"train-sets", Files, "SRC TRG", nullptr, "The pairs to score", 't'},
     {"tsv", Flag, "", "false", "They are in one file, or on standard input, with a tab between"},
     {"word-scores", Flag, "", "false", "Print each token's score too"},
     {"normalize", Value, "[X]", "0", "Divide by the length to this power (bare: 1)", 'n', "1"}}};

void runScore(const Options& options, const StopToken& stop, const Reporter& reporter) {
  const double normalize = options.real("normalize", Range::NotNegative);
  const bool eachWord = options.flag("word-scores");
  const auto score = [&](TrainedModel& trained, const TestSet& set, const TestSet::Group& group,
                         std::uint64_t /*first*/) {
    std::vector<std::string> lines;
    for (const std::vector<float>& words : set.score(trained.model(), group, stop)) {
      const double total =
          std::accumulate(words.begin(), words.end(), 0.0) / std::pow(words.size(), normalize);
      lines.push_back(fmt::format("{:.6f}", total));
      if (eachWord) lines.back() += fmt::format(" ||| WordScores= {:.5f}", fmt::join(words, " "));
    }
    return lines;
  };
  LineByLine(options, stop, reporter)
      .run<PairReader>(textFiles(options, "train-sets"), std::nullopt, score);
}

}  // namespace

Command scoreCommand() {
  return {"score",
          R"(Usage: fermata score -m MODEL.npz -v SRC_VOCAB TRG_VOCAB -t SRC TRG [OPTION...]

Prints, for each pair, the natural log of the probability of its target, with </s>.
)",
          kTrainedModelHelp,
          {kScoreOptions, kTextOptions, kDeviceOptions, kGeneralOptions, kModelOptions,
           kIdleTextOptions},
          withGeneralOptions(runScore)};
}

}  // namespace fermata::trainer
