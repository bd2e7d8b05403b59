// `fermata decode`: translates each line of its input.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "trainer/commands/commands.hpp"
#include "trainer/commands/line_by_line.hpp"
#include "trainer/commands/options/option_groups.hpp"
#include "trainer/commands/trained_model.hpp"

namespace fermata::trainer {
namespace {

using enum OptionKind;

const OptionGroup kDecodeOptions{
    "Model and input",
    {{"models", Files, "FILE.npz...", nullptr,
      "The model, from Fermata or Marian. Several are an ensemble", 'm'},
     {"model", File, "FILE.npz", nullptr, "The same, for one"},
     {"weights", Values, "X...", nullptr,
      "The factor of each model's log probabilities, by default 1"},
     {"input", Files, "FILE", "stdin", "Text, one sentence a line: plain, gzip or zstd", 'i'},
     {"n-best", Flag, "", "false", "Print the whole beam, as LINE ||| TEXT ||| F0= LOGP ||| SCORE"},
     {"output-sampling", Values, "[HOW...]", nullptr,
      "Fill the beam with samples: full [TEMPERATURE] (when bare), or topk K [TEMPERATURE]", 0,
      "full"},
     {"seed", Value, "N", "0", "Seed of the samples. 0 draws one, which a resume keeps"},
     {"skip-cost", Flag, "", "false", "Search on logits, without the softmax"}}};

std::optional<Sampling> sampling(const Options& options) {
  constexpr const char* kSampling = "output-sampling";
  if (!options.has(kSampling)) return std::nullopt;
  const Words& words = options.list(kSampling, 1, 3);
  if (const auto truth = parseBoolean(words[0]); truth && words.size() == 1)
    return *truth ? std::optional(Sampling{}) : std::nullopt;
  const bool isTopK = words[0] == "topk";
  if (!isTopK && (words[0] != "full" || words.size() > 2))
    throw options.error(kSampling, "takes full [TEMPERATURE], or topk [K [TEMPERATURE]]");
  Sampling config;
  if (isTopK) config.topK = words.size() > 1 ? options.integer(kSampling, 1, 1000, 1) : 10;
  if (const std::size_t place = isTopK ? 2 : 1; words.size() > place)
    config.temperature = static_cast<float>(options.real(kSampling, Range::Positive, place));
  return config;
}

/// Says what is printed beside each translation.
struct DecodeFormat {
  bool wholeBeam;
  bool wordScores;
  std::optional<AlignmentFormat> alignment;
};

/// A translation that is to be printed, with all that is known of it.
struct Printed {
  std::size_t sentence;
  Translation translation;
  std::vector<Token> target;  // The words, and the end token unless they were cut short.
  std::string alignment;
  std::vector<float> modelScores;
};

/// Alignments, and the scores of an ensemble's members, come from one more pass over the finished
/// translations. That is cheap beside the search, which then needn't carry them.
void addDetails(std::vector<Printed>& all, const LineBatch& batch, const DecodeFormat& format,
                const StopToken& stop) {
  std::vector<SentencePair> pairs;
  pairs.reserve(all.size());
  for (const Printed& each : all) pairs.push_back({batch.pairs[each.sentence].source, each.target});
  if (format.alignment) {
    const auto weights = alignPairs(batch.models.first(), pairs, stop);
    for (std::size_t i = 0; i < all.size(); ++i)
      all[i].alignment = formatAlignment(weights[i], pairs[i].source.size(), *format.alignment);
  }
  const std::vector<Ensemble::Member>& members = batch.models.members();
  if (!format.wholeBeam || (members.size() == 1 && members[0].weight == 1)) return;
  for (Printed& each : all) each.modelScores.clear();
  for (const Ensemble::Member& member : members) {
    const auto scores = scorePairs(*member.model, pairs, stop);
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto end = scores[i].begin() + std::ssize(all[i].translation.wordScores);
      all[i].modelScores.push_back(std::accumulate(scores[i].begin(), end, 0.0F));
    }
  }
}

std::string formatTranslation(const Printed& printed, const LineBatch& batch,
                              const DecodeFormat& format) {
  const Translation& translation = printed.translation;
  std::string text = batch.vocabularies[1].decode(translation.words);
  if (format.alignment) text += " ||| " + printed.alignment;
  if (format.wordScores)
    text += fmt::format(" ||| WordScores= {:.5f}", fmt::join(translation.wordScores, " "));
  if (!format.wholeBeam) return text;
  text = fmt::format("{} ||| {} |||", batch.lines[printed.sentence], text);
  for (std::size_t i = 0; i < printed.modelScores.size(); ++i)
    text += fmt::format(" F{}= {:g}", i, printed.modelScores[i]);
  return fmt::format("{} ||| {:g}", text, translation.score);
}

std::vector<std::string> translate(const LineBatch& batch, SearchConfig search,
                                   const DecodeFormat& format, const StopToken& stop) {
  if (search.sampling) search.sampling->seed = batch.seed;
  const SpecialTokens special = specialTokensOf(batch.vocabularies[1], search);
  const auto beams = beamSearch(batch.models, batch.pairs, search, special, stop, batch.lines);
  std::vector<Printed> all;
  for (std::size_t i = 0; i < beams.size(); ++i) {
    for (const Translation& found :
         std::span(beams[i]).first(format.wholeBeam ? beams[i].size() : 1)) {
      all.push_back({i, found, found.words, "", {found.logProbability}});
      if (found.words.empty() || found.wordScores.size() > found.words.size())
        all.back().target.push_back(special.end);
    }
  }
  addDetails(all, batch, format, stop);
  std::vector<std::string> results(beams.size());
  for (const Printed& each : all) {
    std::string& result = results[each.sentence];
    result += (result.empty() ? "" : "\n") + formatTranslation(each, batch, format);
  }
  return results;
}

void runDecode(const Options& options, const StopToken& stop, const Reporter& reporter) {
  SearchConfig search = searchConfig(options);
  search.skipSoftmax = options.flag("skip-cost");
  if (search.skipSoftmax && options.flag("n-best") &&
      (modelFiles(options).size() > 1 || options.has("weights")))
    throw options.error("skip-cost",
                        "can't be combined with --n-best for an ensemble or --weights");
  search.sampling = sampling(options);
  if (search.sampling && search.beamSize > 1 && !options.flag("n-best")) {
    reporter.warn(
        fmt::format("Each translation is the best of {} samples; --beam-size 1 gives plain samples",
                    search.beamSize));
  }
  const DecodeFormat format{options.flag("n-best"), options.flag("word-scores"),
                            alignmentFormat(options)};
  const auto compute = [&](const LineBatch& batch) {
    return translate(batch, search, format, stop);
  };
  runLineByLine({{{options.text("input")}}, search, compute}, options, stop, reporter);
}

}  // namespace

Command decodeCommand() {
  return {.name = "decode",
          .introduction =
              R"(Usage: fermata decode -m MODEL.npz -v SRC_VOCAB TRG_VOCAB [-i FILE] [OPTION...]
       fermata decode -c MODEL.npz.decoder.yml

Translates each line of its input, by beam search or by sampling.
)",
          .closing = kTrainedModelHelp,
          .groups = {kDecodeOptions, kTextOptions, kSearchOptions, kDeviceOptions, kGeneralOptions,
                     kModelOptions, kIdleTextOptions},
          .run = withGeneralOptions(runDecode),
          .alias = "marian-decoder"};
}

}  // namespace fermata::trainer
