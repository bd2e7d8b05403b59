// `decode` and `score`: both read a window of lines, compute it in batches, and print it in order.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "cli/printer.hpp"
#include "trainer/cli/output_checks.hpp"
#include "trainer/cli/shared_settings.hpp"
#include "trainer/cli/tools.hpp"
#include "trainer/cli/trained_model.hpp"
#include "trainer/data/encoding.hpp"
#include "trainer/search/test_set.hpp"

namespace fermata::trainer {
namespace {

/// Sources, with empty targets.
class SourceReader {
 public:
  explicit SourceReader(const TextFiles& files) : lines_(files.paths.at(0)) {}

  bool next(TextPair& pair, const StopToken& stop) {
    const bool found = lines_.next(pair[0], stop);
    tidySpaces(pair[0]);
    return found;
  }
  double share() const { return lines_.share(); }
  bool isIdle() const { return lines_.isIdle(); }

 private:
  LineReader lines_;
};

class LineByLine {
 public:
  /// Gives the text to print for each sentence of a group. The window starts at line `first`, from
  /// 0.
  using Compute = std::function<std::vector<std::string>(
      TrainedModel&, const TestSet&, const TestSet::Group&, std::uint64_t first)>;

  LineByLine(const Options& options, const Settings& settings, const StopToken& stop,
             const Reporter& reporter)
      : options_(options),
        settings_(settings),
        stop_(stop),
        reporter_(reporter),
        maxLength_(maxLength(options, "max-length")),
        miniBatch_(sizeOption(options, "mini-batch")),
        windowSize_(static_cast<std::size_t>(miniBatch_) * sizeOption(options, "maxi-batch")) {}

  template <class Reader>
  void run(const TextFiles& files, const std::optional<SearchConfig>& search,
           const Compute& compute) {
    Reader reader(files);
    requireSafeOutput(options_, "output");
    TrainedModel model(options_, settings_, stop_, reporter_);
    Printer printer(options_.text("output"), stop_);
    try {
      printAll(reader, files, model, search, compute, printer);
    } catch (const InputError& error) {
      if (!printer.hasPrinted()) throw;
      throw std::runtime_error(fmt::format("{}. The output is incomplete", error.what()));
    }
    printer.close();
  }

 private:
  template <class Reader>
  void printAll(Reader& reader, const TextFiles& files, TrainedModel& model,
                const std::optional<SearchConfig>& search, const Compute& compute,
                Printer& printer) {
    const char* task = search ? "Translating" : "Scoring";
    const std::size_t mostTokens =
        search ? mostTokensToSearch(model.model().config(), *search) : SIZE_MAX;
    std::vector<TextPair> window;
    for (std::uint64_t first = 0;; first += window.size()) {
      const double before = reader.share();
      window.clear();
      // Whoever has stopped writing may be waiting for the answer.
      for (TextPair pair; window.size() < windowSize_ && (window.empty() || !reader.isIdle()) &&
                          reader.next(pair, stop_);) {
        window.push_back(pair);
      }
      if (window.empty()) break;

      const TestSet set(window, model.vocabularies(), {maxLength_, miniBatch_, mostTokens}, stop_);
      judge(set, window.size(), files, first, model.vocabularies());
      std::vector<std::string> lines(window.size());
      double done = 0;
      for (const TestSet::Group& group : set.groups()) {
        std::vector<std::string> results = compute(model, set, group, first);
        for (std::size_t i = 0; i < group.size(); ++i) lines[group[i]] = std::move(results[i]);
        done += static_cast<double>(group.size()) / static_cast<double>(window.size());
        if (!printer.isTerminal())
          reporter_.progress(task, std::lerp(before, reader.share(), std::min(done, 0.9999)));
      }
      printer.print(fmt::format("{}\n", fmt::join(lines, "\n")));
    }
    reporter_.progress(task, 1);
  }

  void judge(const TestSet& set, std::size_t pairs, const TextFiles& files, std::uint64_t first,
             const Vocabularies& vocabularies) const {
    if (!set.cropped().empty() && !options_.flag("max-length-crop")) {
      const TestSet::Cut cut = set.cropped().front();
      throw errorAt(
          files.ofSide(cut.side), first + cut.place + 1,
          fmt::format(
              "the sentence is longer than --max-length {}; raise that, or give --max-length-crop",
              maxLength_));
    }
    if (first > 0) return;
    CorpusStats stats;
    for (std::size_t place = 0; place < pairs; ++place)
      stats.addPair({set.tokens(place)[0], set.tokens(place)[1]}, place + 1);
    try {
      stats.judgeFit(files, vocabularies, reporter_);
    } catch (const InputError& misfit) {
      // Nothing is at stake but the output, which the user will see.
      reporter_.warn(misfit.what());
    }
  }

  const Options& options_;
  const Settings& settings_;
  const StopToken& stop_;
  const Reporter& reporter_;
  int maxLength_;
  int miniBatch_;
  std::size_t windowSize_;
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

}  // namespace

void runDecode(const Options& options, const Settings& settings, const StopToken& stop,
               const Reporter& reporter) {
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
  LineByLine(options, settings, stop, reporter)
      .run<SourceReader>({{options.text("input")}}, search, translate);
}

void runScore(const Options& options, const Settings& settings, const StopToken& stop,
              const Reporter& reporter) {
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
  LineByLine(options, settings, stop, reporter)
      .run<PairReader>(textFiles(options, "train-sets"), std::nullopt, score);
}

}  // namespace fermata::trainer
