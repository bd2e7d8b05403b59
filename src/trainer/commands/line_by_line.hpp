// Implements what `decode` and `score` share. Both read a window of lines, compute it in batches,
// and print the results in the order of the input.

#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <cmath>

#include "cli/printer.hpp"
#include "trainer/commands/file_collisions.hpp"
#include "trainer/commands/options/option_groups.hpp"
#include "trainer/commands/trained_model.hpp"
#include "trainer/search/test_set.hpp"

namespace fermata::trainer {

using enum OptionKind;

inline const OptionGroup kTextOptions{
    "Text",
    {{"vocabs", Files, "SRC TRG", nullptr, "The vocabularies that it was trained with", 'v'},
     {"output", File, "FILE", "stdout", "Where to print", 'o'},
     {"max-length", Value, "N", "1000", "Refuse a sentence of more tokens, counting </s>"},
     {"max-length-crop", Flag, "", "false", "Cut such sentences short instead"},
     {"mini-batch", Value, "N", "32", "Sentences that are computed together"},
     {"maxi-batch", Value, "N", "100", "Batches whose sentences are sorted by length together"}}};

inline const OptionGroup kIdleTextOptions{
    "Without effect",
    {{"workspace", Value, "MB", nullptr, "Memory is taken as batches need it", 'w'},
     {"dim-vocabs", Values, "N N", nullptr, "The sizes are those of the model"}},
    /*idle=*/true};

inline constexpr const char* kTrainedModelHelp = R"(
The options of the model come from its file. They need to be given only if it has none.
)";

class LineByLine {
 public:
  /// Returns the text to print for each sentence of a group. `first` is the number of lines before
  /// the window.
  using Compute = std::function<std::vector<std::string>(
      TrainedModel&, const TestSet&, const TestSet::Group&, std::uint64_t first)>;

  LineByLine(const Options& options, const StopToken& stop, const Reporter& reporter)
      : options_(options),
        stop_(stop),
        reporter_(reporter),
        maxLength_(options.size("max-length", 2)),
        miniBatch_(options.size("mini-batch")),
        windowSize_(static_cast<std::size_t>(miniBatch_) * options.size("maxi-batch")) {}

  template <class Reader>
  void run(const TextFiles& files, const std::optional<SearchConfig>& search,
           const Compute& compute) {
    Reader reader(files);
    requireOutputApart(options_, "output");
    TrainedModel model(options_, stop_, reporter_);
    Printer printer(options_.text("output"), stop_, compressedFor);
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
      // A window ends early if the input pauses, since its writer may be waiting for the answer.
      for (TextPair pair; window.size() < windowSize_ && (window.empty() || !reader.isIdle()) &&
                          reader.next(pair, stop_);) {
        window.push_back(pair);
      }
      if (window.empty()) break;

      const TestSet set(window, model.vocabularies(), {maxLength_, miniBatch_, mostTokens}, stop_);
      checkWindow(set, window.size(), files, first, model.vocabularies());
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

  void checkWindow(const TestSet& set, std::size_t pairs, const TextFiles& files,
                   std::uint64_t first, const Vocabularies& vocabularies) const {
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
      stats.checkVocabularyFit(files, vocabularies, reporter_);
    } catch (const InputError& misfit) {
      // A warning is enough, because only the output can be wrong, and the user will see it.
      reporter_.warn(misfit.what());
    }
  }

  const Options& options_;
  const StopToken& stop_;
  const Reporter& reporter_;
  int maxLength_;
  int miniBatch_;
  std::size_t windowSize_;
};

}  // namespace fermata::trainer
