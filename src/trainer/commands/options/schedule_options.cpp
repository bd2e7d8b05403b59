// The options that say when the run ends, saves and logs.
#include <fmt/format.h>
#include <set>
#include <sstream>

#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kScheduleOptions{
    "Ending, saving and logging",
    {{"after", Value, "AMOUNT,...", "0e", "End at the first of these. 0 for never", 'a'},
     {"after-epochs", Value, "N", "0", "Also end after N epochs", 'e'},
     {"after-batches", Value, "N", "0", "Also end after N updates"},
     {"save-freq", Value, "AMOUNT,TIME", "10000u",
      "Save this often, as in 5000u,10min. Without a time, also every 15min"},
     {"overwrite", Flag, "", "false", "Don't keep MODEL.iterN.npz at each AMOUNT of --save-freq"},
     {"disp-freq", Value, "AMOUNT", "1000u", "Log the cost this often"},
     {"disp-first", Value, "N", "0", "Also log each of the first N updates"},
     {"cost-type", Value, "TYPE", "ce-sum",
      "Log ce-sum, ce-mean-words, ce-mean (per sentence) or perplexity"},
     {"disp-label-counts", Flag, "", "true", "Log ce-sum as cost per label times labels"},
     {"lr-report", Flag, "", "false", "Log the learning rate"}}};

namespace {

void readSaveFrequency(const Options& options, Schedule& schedule, Words& remarks) {
  constexpr const char* kName = "save-freq";
  std::set<bool> kinds;
  std::istringstream periods(options.text(kName) + ",");
  for (std::string period; std::getline(periods >> std::ws, period, ',');) {
    const bool isTime = period.ends_with('s') || period.ends_with("min") || period.ends_with('h') ||
                        period.ends_with('d');
    if (!kinds.insert(isTime).second) {
      throw options.error(
          kName, "takes one amount, one time, or both, as in 10000u,15min; numbers have no commas");
    }
    if (isTime) {
      schedule.saveInterval = options.parse(kName, parseDuration, period);
    } else {
      schedule.saveEvery = options.parse(kName, parseAmount, period);
    }
    if (period.ends_with('m'))
      remarks.push_back(
          fmt::format("--save-freq {0} is in millions of updates; minutes are {0}in", period));
  }
  if (!kinds.contains(true)) {
    remarks.push_back(
        fmt::format("--save-freq names no time, so the run also saves every {} min",
                    std::chrono::floor<std::chrono::minutes>(schedule.saveInterval).count()));
  }
}

std::vector<Amount> endAfter(const Options& options) {
  std::vector<Amount> ends{{options.count("after-epochs"), Unit::Epochs},
                           {options.count("after-batches"), Unit::Updates}};
  std::istringstream limits(options.text("after") + ",");
  for (std::string limit; std::getline(limits >> std::ws, limit, ',');) {
    ends.push_back(options.parse("after", parseAmount, limit));
    if (limit != options.text("after") && !limit.ends_with('u') && !limit.ends_with('t') &&
        !limit.ends_with('e')) {
      throw options.error(
          "after",
          fmt::format(
              "takes a list such as 10e,300Ku, in which '{}' needs a unit; numbers have no commas",
              limit));
    }
  }
  return ends;
}

DisplayConfig display(const Options& options) {
  return {
      .costType = options.choice<CostType>("cost-type", {{"ce-sum", CostType::Sum},
                                                         {"ce-mean-words", CostType::PerLabel},
                                                         {"ce-mean", CostType::PerSentence},
                                                         {"cross-entropy", CostType::PerSentence},
                                                         {"perplexity", CostType::Perplexity}}),
      .labelCounts = options.flag("disp-label-counts"),
      .learningRate = options.flag("lr-report")};
}

}  // namespace

Amount fineAmount(const Options& options, std::string_view name, std::size_t index) {
  const Amount value = options.parse(name, parseAmount, options.list(name, 1, 2)[index]);
  if (value.unit == Unit::Epochs && value.count > 0) {
    throw options.error(name, "counts updates (u) or target labels (t), not epochs");
  }
  return value;
}

void readScheduleOptions(const Options& options, Settings& settings) {
  Schedule& schedule = settings.train.schedule;
  schedule.reportEvery = fineAmount(options, "disp-freq");
  schedule.reportFirst = options.count("disp-first");
  readSaveFrequency(options, schedule, settings.remarks);
  schedule.endAfter = endAfter(options);
  settings.train.overwrite = options.flag("overwrite");
  settings.train.display = display(options);
}

}  // namespace fermata::trainer
