#include "trainer/validation/validator.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <system_error>
#include <utility>

#include "base/digest.hpp"
#include "base/flush_backoff.hpp"
#include "base/paths.hpp"
#include "cli/printer.hpp"
#include "trainer/data/encoding.hpp"
#include "trainer/validation/bleu_chrf.hpp"
#include "trainer/validation/script.hpp"

namespace fermata::trainer {

std::vector<TextPair> readValidationText(const ValidationConfig& config, const StopToken& stop) {
  std::vector<TextPair> text;
  if (config.files.paths.empty()) return text;
  for (const Path& file : config.files.paths) requireReadableFile(file);
  PairReader reader(config.files);
  for (TextPair pair; reader.next(pair, stop);) text.push_back(pair);
  while (!text.empty() && text.back() == TextPair{}) text.pop_back();
  if (text.empty())
    throw InputError("there is no pair to validate on in " + config.files.describe());
  return text;
}

Validator::Validator(const ValidationConfig& config, const std::vector<TextPair>& text,
                     const Vocabularies& vocabularies, const ModelConfig& model,
                     const Reporter& reporter, const StopToken& stop)
    : config_(config),
      target_(vocabularies[1]),
      reporter_(reporter),
      set_(text, vocabularies,
           {config.maxLength, config.miniBatch, mostTokensToSearch(model, config.search)}, stop) {
  Checksum checksum;
  CorpusStats stats;
  for (std::size_t place = 0; place < text.size(); ++place) {
    checksum.append(bytesOf(text[place][0] + "\n" + text[place][1] + "\n"));
    references_.push_back(text[place][1]);
    const auto& [source, target] = set_.tokens(place);
    labels_ += target.size();
    stats.addPair({source, target}, vocabularies, place + 1);
  }
  checksum_ = checksum.hex();
  stats.checkVocabularyFit(config.files, vocabularies, reporter);
  if (!set_.cropped().empty()) {
    reporter.warn(
        fmt::format("{} validation pairs are cut to --valid-max-length {}, the first in line {}",
                    set_.cropped().size(), config.maxLength, set_.cropped().front().place + 1));
  }
}

std::string Validator::subjectOf(const Inputs& inputs) const {
  const SearchConfig& search = config_.search;
  return digestOf(fmt::format("{} {} {} {} {} {} {} {} {}{} {}", inputs.weightsChecksum, checksum_,
                              config_.miniBatch, config_.maxLength, search.beamSize,
                              search.normalize, search.wordPenalty, search.maxLengthFactor,
                              search.allowUnknown, search.allowSpecial ? " special" : "",
                              fmt::join(config_.script, "\n")));
}

void Validator::validate(
    const Inputs& inputs, const StopToken& stop,
    const std::function<void(const std::map<std::string, double>&)>& conclude) const {
  ValidationProgress progress =
      readValidationProgress(inputs.files, inputs.progressFile, subjectOf(inputs));
  // A script that gave no score may have been fixed since.
  std::erase_if(progress.scores, [](const auto& entry) { return !std::isfinite(entry.second); });
  std::size_t stepsKept = progress.steps();
  if (stepsKept > 0) reporter_.info("Taking up the validation where it was stopped");
  FlushBackoff backoff;
  const auto saveProgress = [&] {
    try {
      if (std::exchange(stepsKept, progress.steps()) < progress.steps())
        writeValidationProgress(inputs.files, inputs.progressFile, progress);
    } catch (const std::system_error& error) {
      reporter_.warn(fmt::format("The validation's progress can't be kept: {}", error.what()));
    }
    backoff.noteFlush();
  };
  try {
    inputs.model.releaseWorkspace();
    runModel(inputs.model, progress, stop, [&] {
      if (backoff.isDue()) saveProgress();
    });
    if (config_.translate) showTranslations(inputs, progress, stop);
    for (const Metric& metric : config_.metrics) {
      if (!progress.scores.contains(metric.name)) {
        if (metric.runsScript()) saveProgress();
        progress.scores.emplace(metric.name, scoreOf(metric, inputs, progress, stop));
      }
    }
    conclude(progress.scores);
  } catch (const Stopped&) {
    saveProgress();
    throw;
  } catch (const Halted&) {
    saveProgress();
    throw;
  } catch (const std::bad_alloc&) {
    inputs.model.releaseWorkspace();
    throw Halted("the validation is out of memory; lower --valid-mini-batch or --beam-size");
  }
  inputs.model.releaseWorkspace();
  try {
    inputs.files.remove(inputs.progressFile);
  } catch (const std::system_error&) {
    // The file is for weights that will not come again, so it does no harm.
  }
}

void Validator::runModel(Transformer& model, ValidationProgress& progress, const StopToken& stop,
                         const std::function<void()>& afterGroup) const {
  const std::vector<TestSet::Group>& groups = set_.groups();
  const auto show = [&](const char* task, std::size_t done) {
    reporter_.progress(task, static_cast<double>(done) / static_cast<double>(groups.size()));
    afterGroup();
  };
  const bool scores = std::ranges::any_of(config_.metrics, std::mem_fn(&Metric::isCost));
  while (scores && progress.scoredGroups < groups.size()) {
    for (const std::vector<float>& words :
         scorePairs(model, set_.pairsOf(groups[progress.scoredGroups]), stop)) {
      progress.cost -= std::accumulate(words.begin(), words.end(), 0.0);
    }
    show("Scoring the validation set", ++progress.scoredGroups);
  }
  progress.translations.resize(references_.size());
  while (config_.translate && progress.translatedGroups < groups.size()) {
    const TestSet::Group& group = groups[progress.translatedGroups];
    const auto found = beamSearch(Ensemble(model), set_.pairsOf(group), config_.search,
                                  specialTokensOf(target_, config_.search), stop);
    for (std::size_t i = 0; i < group.size(); ++i) {
      progress.translations[group[i]] = target_.decode(found[i].front().words);
    }
    show("Translating the validation set", ++progress.translatedGroups);
  }
}

void Validator::showTranslations(const Inputs& inputs, const ValidationProgress& progress,
                                 const StopToken& stop) const {
  // Log the first few translations, and then fewer and fewer.
  for (std::size_t i = 0; !config_.quietTranslation && i < progress.translations.size();
       i += i < 5 ? 1 : i) {
    reporter_.info(fmt::format("Best translation {} : {}", i, progress.translations[i]));
  }
  if (inputs.translations.empty()) return;
  const std::string text = fmt::format("{}\n", fmt::join(progress.translations, "\n"));
  try {
    if (isStream(inputs.translations) || isStandardOutput(inputs.translations))
      return Printer(inputs.translations, stop, compressedFor).print(text);
    // The path is resolved so that a link is not replaced by a file.
    const Path file = resolved(inputs.translations);
    const std::string content = compressedFor(inputs.translations, text);
    inputs.beforeWritingTranslations(file, content);
    writeIntoPlace(inputs.files, content, file);
    inputs.files.syncDirectory(directoryOf(file));
  } catch (const std::runtime_error& error) {
    throw Halted(fmt::format("cannot write the validation's translations: {}", error.what()));
  }
}

double Validator::scoreOf(const Metric& metric, const Inputs& inputs,
                          const ValidationProgress& progress, const StopToken& stop) const {
  using enum Metric::Kind;
  std::vector<std::string> command = config_.script;
  switch (metric.kind) {
    case CostSum: return progress.cost;
    case CostPerSentence: return progress.cost / static_cast<double>(references_.size());
    case CostPerLabel: return progress.cost / static_cast<double>(labels_);
    case Perplexity: return std::exp(progress.cost / static_cast<double>(labels_));
    case Bleu: return bleu(progress.translations, references_, stop, target_.splitsText());
    case Chrf: return chrf(progress.translations, references_, stop);
    case TranslationScript: command.push_back(inputs.translations); break;
    case ModelScript: inputs.writeModelForScript(); break;
  }
  reporter_.info(
      fmt::format("Running the script for {}. After a stop, it starts again", metric.name));
  return scoreByScript(command, config_.scriptIsFile, stop, reporter_);
}

}  // namespace fermata::trainer
