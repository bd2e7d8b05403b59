// `fermata decode`: translates each line of its input.

#include "trainer/commands/commands.hpp"
#include "trainer/commands/line_by_line.hpp"

namespace fermata::trainer {
namespace {

const OptionGroup kDecodeOptions{
    "Model and input",
    {{"models", Files, "FILE.npz", nullptr, "The model, from Fermata or Marian", 'm'},
     {"model", File, "FILE.npz", nullptr, "The same"},
     {"input", Files, "FILE", "stdin", "Text, one sentence a line: plain, gzip or zstd", 'i'},
     {"n-best", Flag, "", "false",
      "Print the whole beam, as LINE ||| TEXT ||| F0= LOGP ||| SCORE"}}};

/// Reads source sentences as pairs whose targets are empty.
class SourceReader {
 public:
  explicit SourceReader(const TextFiles& files) : lines_(files.paths.at(0)) {}

  bool next(TextPair& pair, const StopToken& stop) {
    const bool found = lines_.next(pair[0], stop);
    normaliseSpaces(pair[0]);
    return found;
  }
  double share() const { return lines_.share(); }
  bool isIdle() const { return lines_.isIdle(); }

 private:
  LineReader lines_;
};

std::string formatBeam(const std::vector<Translation>& beam, std::uint64_t line,
                       const Vocabulary& vocabulary) {
  std::vector<std::string> entries;
  entries.reserve(beam.size());
  for (const Translation& translation : beam) {
    entries.push_back(fmt::format("{} ||| {} ||| F0= {:g} ||| {:g}", line,
                                  vocabulary.decode(translation.words), translation.logProbability,
                                  translation.score));
  }
  return fmt::format("{}", fmt::join(entries, "\n"));
}

void runDecode(const Options& options, const StopToken& stop, const Reporter& reporter) {
  const SearchConfig search = searchConfig(options);
  const bool wholeBeam = options.flag("n-best");
  const auto translate = [&](TrainedModel& trained, const TestSet& set, const TestSet::Group& group,
                             std::uint64_t first) {
    const Vocabulary& target = trained.vocabularies()[1];
    std::vector<std::string> lines;
    for (const std::vector<Translation>& beam :
         set.translate(trained.model(), group, search, stop)) {
      lines.push_back(wholeBeam ? formatBeam(beam, first + group[lines.size()], target)
                                : target.decode(beam.front().words));
    }
    return lines;
  };
  LineByLine(options, stop, reporter)
      .run<SourceReader>({{options.text("input")}}, search, translate);
}

}  // namespace

Command decodeCommand() {
  return {"decode",
          R"(Usage: fermata decode -m MODEL.npz -v SRC_VOCAB TRG_VOCAB [-i FILE] [OPTION...]
       fermata decode -c MODEL.npz.decoder.yml

Translates each line of its input, by beam search.
)",
          kTrainedModelHelp,
          {kDecodeOptions, kTextOptions, kSearchOptions, kDeviceOptions, kGeneralOptions,
           kModelOptions, kIdleTextOptions},
          withGeneralOptions(runDecode)};
}

}  // namespace fermata::trainer
