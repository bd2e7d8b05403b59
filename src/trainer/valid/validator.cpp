#include "trainer/valid/validator.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <system_error>
#include <utility>

#include "trainer/data/encoding.hpp"
#include "trainer/formats/digest.hpp"
#include "trainer/os/pace.hpp"
#include "trainer/os/paths.hpp"
#include "trainer/os/printer.hpp"
#include "trainer/valid/overlap.hpp"
#include "trainer/valid/script.hpp"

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
  Census census;
  for (std::size_t place = 0; place < text.size(); ++place) {
    checksum.append(bytesOf(text[place][0] + "\n" + text[place][1] + "\n"));
    references_.push_back(text[place][1]);
    const auto& [source, target] = set_.tokens(place);
    labels_ += target.size();
    census.addPair({source, target}, place + 1);
  }
  checksum_ = checksum.hex();
  census.judgeFit(config.files, vocabularies, reporter);
  if (!set_.cropped().empty()) {
    reporter.warn(
        fmt::format("{} validation pairs are cut to --valid-max-length {}, the first in line {}",
                    set_.cropped().size(), config.maxLength, set_.cropped().front().place + 1));
  }
}

std::string Validator::subjectOf(const Occasion& occasion) const {
  const SearchConfig& search = config_.search;
  return digestOf(fmt::format("{} {} {} {} {} {} {} {} {} {}", occasion.weightsChecksum, checksum_,
                              config_.miniBatch, config_.maxLength, search.beamSize,
                              search.normalize, search.wordPenalty, search.maxLengthFactor,
                              search.allowUnknown, fmt::join(config_.script, "\n")));
}

void Validator::validate(
    const Occasion& occasion, const StopToken& stop,
    const std::function<void(const std::map<std::string, double>&)>& conclude) const {
  Worksheet sheet = readWorksheet(occasion.files, occasion.worksheet, subjectOf(occasion));
  // A script that gave no score may have been mended since.
  std::erase_if(sheet.scores, [](const auto& entry) { return !std::isfinite(entry.second); });
  std::size_t stepsKept = sheet.steps();
  if (stepsKept > 0) reporter_.info("Taking up the validation where it was stopped");
  KeepingPace pace;
  const auto keepSheet = [&] {
    try {
      if (std::exchange(stepsKept, sheet.steps()) < sheet.steps())
        writeWorksheet(occasion.files, occasion.worksheet, sheet);
    } catch (const std::system_error& error) {
      reporter_.warn(fmt::format("The validation's progress can't be kept: {}", error.what()));
    }
    pace.noteKept();
  };
  try {
    occasion.model.releaseWorkspace();
    runModel(occasion.model, sheet, stop, [&] {
      if (pace.isDue()) keepSheet();
    });
    if (config_.translate) showTranslations(occasion, sheet, stop);
    for (const Metric& metric : config_.metrics) {
      if (!sheet.scores.contains(metric.name)) {
        if (metric.runsScript()) keepSheet();
        sheet.scores.emplace(metric.name, scoreOf(metric, occasion, sheet, stop));
      }
    }
    conclude(sheet.scores);
  } catch (const Stopped&) {
    keepSheet();
    throw;
  } catch (const Halted&) {
    keepSheet();
    throw;
  } catch (const std::bad_alloc&) {
    occasion.model.releaseWorkspace();
    throw Halted("the validation is out of memory; lower --valid-mini-batch or --beam-size");
  }
  occasion.model.releaseWorkspace();
  try {
    occasion.files.remove(occasion.worksheet);
  } catch (const std::system_error&) {
    // It is on other weights than any that are to come, so it does no harm.
  }
}

void Validator::runModel(Transformer& model, Worksheet& sheet, const StopToken& stop,
                         const std::function<void()>& afterGroup) const {
  const std::vector<TestSet::Group>& groups = set_.groups();
  const auto show = [&](const char* task, std::size_t done) {
    reporter_.progress(task, static_cast<double>(done) / static_cast<double>(groups.size()));
    afterGroup();
  };
  const bool scores =
      std::any_of(config_.metrics.begin(), config_.metrics.end(), std::mem_fn(&Metric::isCost));
  while (scores && sheet.scoredGroups < groups.size()) {
    for (const std::vector<float>& words : set_.score(model, groups[sheet.scoredGroups], stop)) {
      sheet.cost -= std::accumulate(words.begin(), words.end(), 0.0);
    }
    show("Scoring the validation set", ++sheet.scoredGroups);
  }
  sheet.translations.resize(references_.size());
  while (config_.translate && sheet.translatedGroups < groups.size()) {
    const TestSet::Group& group = groups[sheet.translatedGroups];
    const auto found = set_.translate(model, group, config_.search, stop);
    for (std::size_t i = 0; i < group.size(); ++i) {
      sheet.translations[group[i]] = target_.decode(found[i].front().words);
    }
    show("Translating the validation set", ++sheet.translatedGroups);
  }
}

void Validator::showTranslations(const Occasion& occasion, const Worksheet& sheet,
                                 const StopToken& stop) const {
  // The first few, and then ever fewer.
  for (std::size_t i = 0; !config_.quietTranslation && i < sheet.translations.size();
       i += i < 5 ? 1 : i) {
    reporter_.info(fmt::format("Best translation {} : {}", i, sheet.translations[i]));
  }
  if (occasion.translations.empty()) return;
  const std::string text = fmt::format("{}\n", fmt::join(sheet.translations, "\n"));
  try {
    if (isStream(occasion.translations) || isStandardOutput(occasion.translations))
      return Printer(occasion.translations, stop).print(text);
    const Path file = resolved(occasion.translations);  // A link stays one.
    const std::string content = packedFor(occasion.translations, text);
    occasion.makeWayForTranslations(file, content);
    writeIntoPlace(occasion.files, content, file);
    occasion.files.syncDirectory(directoryOf(file));
  } catch (const std::runtime_error& error) {
    throw Halted(fmt::format("cannot write the validation's translations: {}", error.what()));
  }
}

double Validator::scoreOf(const Metric& metric, const Occasion& occasion, const Worksheet& sheet,
                          const StopToken& stop) const {
  using enum Metric::Kind;
  std::vector<std::string> command = config_.script;
  switch (metric.kind) {
    case CostSum: return sheet.cost;
    case CostPerSentence: return sheet.cost / static_cast<double>(references_.size());
    case CostPerLabel: return sheet.cost / static_cast<double>(labels_);
    case Perplexity: return std::exp(sheet.cost / static_cast<double>(labels_));
    case Bleu: return bleu(sheet.translations, references_, stop);
    case Chrf: return chrf(sheet.translations, references_, stop);
    case TranslationScript: command.push_back(occasion.translations); break;
    case ModelScript: occasion.writeModelForScript(); break;
  }
  reporter_.info(
      fmt::format("Running the script for {}. After a stop, it starts again", metric.name));
  return scoreByScript(command, config_.scriptIsFile, stop, reporter_);
}

}  // namespace fermata::trainer
