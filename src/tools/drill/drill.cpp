#include "tools/drill/drill.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tools/drill/round.hpp"
#include "tools/drill/unsaved_stops.hpp"

namespace fermata::tools {
namespace {

constexpr const char* kDrillTask = "Drilling";

std::uint64_t sizeOfCheckpoint(const Trace& rerun, const Outputs& outputs,
                               const JobProfile& profile) {
  const std::set<std::string> periodic = profile.periodicPaths();
  std::uint64_t size = 0;
  for (const JobEvent& event : rerun.events) {
    const auto file = outputs.files.find(event.subject);
    if (event.activity == Activity::Read && file != outputs.files.end() &&
        liesIn(periodic, event.subject))
      size = std::max(size, file->second.content.size);
  }
  return size;
}

class Drill {
 public:
  Drill(const DrillConfig& config, const StopToken& stop, const Reporter& reporter)
      : config_(config), stop_(stop), reporter_(reporter), folder_(config.parent) {}

  DrillReport go() {
    report_.grace = config_.grace;
    try {
      learnJob();
      if (isRepeatable_) runRounds();
    } catch (const Stopped&) {
      if (!config_.keep) folder_.discard();
      throw;
    }
    reporter_.progress(kDrillTask, 1);
    report_.leftOut = baseline_->leftOut();
    std::erase_if(report_.outputs,
                  [&](const auto& file) { return baseline_->isLeftOut(file.first); });
    if (report_.faults.empty() && !config_.keep) {
      folder_.discard();
    } else {
      report_.kept = folder_.path();
    }
    return report_;
  }

 private:
  Slot startUnsignalled(const std::string& name, const JobProfile* profile = nullptr) {
    Slot slot = runSlot(config_, {folder_.forJob(), folder_.logOf(name), profile}, stop_);
    if (const std::vector<std::string>& left = slot.result.leftovers; !left.empty()) {
      report_.leftovers.insert(left.begin(), left.end());
      report_.add({FaultKind::Leftovers,
                   fmt::format("it left processes behind after its end: {}", fmt::join(left, ", ")),
                   {},
                   slot.lastLines});
    }
    return slot;
  }

  /// It leaves the run's folder in place.
  std::pair<Trace, Outputs> runUndisturbed(const std::string& name) {
    folder_.beginRun();
    reporter_.info(
        fmt::format("Running undisturbed, with its output in '{}'", folder_.logOf(name).string()));
    Slot slot = startUnsignalled(name);
    if (!slot.result.succeeded()) {
      const bool unfound =
          (slot.result.status == 126 || slot.result.status == 127) && slot.lastLines.empty();
      throw InputError(fmt::format("even undisturbed, '{}' {}; its output is in '{}'",
                                   config_.command.front(),
                                   unfound ? "can't be found or executed" : slot.result.ending(),
                                   folder_.logOf(name).string()));
    }
    return {std::move(slot.trace), readOutputs(config_, folder_.forJob(), stop_)};
  }

  void learnJob() {
    const auto [first, expected] = runUndisturbed("undisturbed");
    requireOutputs(config_, expected, folder_.keepRun("undisturbed"));
    const auto [second, repeated] = runUndisturbed("undisturbed-2");
    // A scheduler may start a job again that has just finished, and that must change nothing.
    const JobProfile timeOnly{.total = std::max(first.time, second.time)};
    const Slot again = startUnsignalled("undisturbed-2", &timeOnly);
    const Outputs afterRerun = readOutputs(config_, folder_.forJob(), stop_);
    folder_.keepRun("undisturbed-2");

    const JobProfile& profile = report_.profile = profileOf(first, second, again.trace);
    report_.undisturbed = std::min(first.time, second.time);
    baseline_.emplace(expected, profile.work, profile.periodicPaths());
    report_.checkpoints.size = sizeOfCheckpoint(again.trace, repeated, profile);
    addRepeat(repeated);
    if (!isRepeatable_) return;
    if (!again.result.succeeded()) {
      report_.add({again.hung ? FaultKind::RestartHangs : FaultKind::RestartFails,
                   fmt::format("started again on its finished folder, it {}",
                               again.hung ? "hung" : again.result.ending()),
                   {},
                   again.lastLines});
    } else if (const auto change = firstDifference(afterRerun, {profile.periodicPaths()})) {
      report_.add({FaultKind::RerunChanges,
                   "running it again after its end changed its outputs: " + *change,
                   {},
                   again.lastLines});
    } else if (profile.retrainsWhenFinished) {
      report_.add({FaultKind::Retrains,
                   "started again on its finished folder, it trained from scratch",
                   {},
                   again.lastLines});
    }
  }

  void addRepeat(const Outputs& outputs) {
    baseline_->addRepeat(outputs);
    const std::optional<std::string> reason = baseline_->whyNotRepeatable();
    isRepeatable_ = !reason;
    if (reason) report_.add({FaultKind::NotRepeatable, *reason});
  }

  /// Two runs may agree by chance, as on a time in whole seconds. So before the first difference
  /// counts, a third run is made. The folder of the run in question is set aside meanwhile.
  std::optional<std::string> firstDifference(const Outputs& outputs, const RunHistory& history) {
    if (anyDiffers(baseline_->compare(outputs, history)) && !std::exchange(hasThirdRun_, true)) {
      folder_.setAside([&] {
        addRepeat(runUndisturbed("undisturbed-3").second);
        folder_.keepRun("undisturbed-3");
      });
    }
    if (!isRepeatable_) return std::nullopt;
    const Comparison comparison = baseline_->compare(outputs, history);
    report_.add(comparison);
    if (!anyDiffers(comparison)) return std::nullopt;
    // A file of tensors says most about where the runs differ.
    const auto& [name, verdict] = *std::ranges::max_element(comparison, {}, [&](const auto& file) {
      const auto found = outputs.files.find(file.first);
      return std::pair(file.second.kind,
                       found != outputs.files.end() && !found->second.content.tensors.empty());
    });
    return name + " " + verdict.text;
  }

  void runRounds() {
    SignalPlan plan(config_, report_.profile);
    for (int idle = 0;
         report_.faults.empty() && !difference_ && (!plan.isDone() || lacksProof());) {
      const std::size_t before = report_.signals.size();
      playRound([&](Round& round) { playPlan(round, plan); });
      checkStops();
      // Otherwise a command that is quicker than any signal would be run for ever.
      idle = report_.signals.size() == before ? idle + 1 : 0;
      if (idle > 0) slotScale_ *= 0.7;
      if (idle == 10) report_.add({FaultKind::Untested, "no signal landed"});
    }
    if (report_.faults.empty() && !difference_) checkStops(/*isLast=*/true);
    if (!report_.faults.empty() || difference_) diagnose(plan.basics());
    if (report_.faults.empty() && report_.inMidRun() == 0)
      report_.add({FaultKind::Untested, "no signal landed in mid-run"});
  }

  /// A job that starts from scratch finishes too, if it is ever left alone for long enough.
  bool lacksProof() const { return !keepsWork_ && config_.signals >= 10 && extras_ < kMostExtras; }

  void playRound(const std::function<void(Round&)>& play) {
    const std::string name = fmt::format("round-{}", ++report_.rounds);
    const std::size_t faults = report_.faults.size();
    folder_.beginRun();
    reporter_.info(
        fmt::format("Round {}, after {} signals", report_.rounds, report_.signals.size()));
    Round round({config_, folder_, *baseline_, report_, stop_}, name);
    play(round);
    keepsWork_ = keepsWork_ || round.hasKeptWork() || report_.checkpoints.mayResumeUnseen;
    if (config_.keep || difference_ || report_.faults.size() > faults) {
      folder_.keepRun(name);
    } else {
      folder_.discardRun(name);
    }
  }

  /// Slots grow, so that a round ends even if each start repeats some work. They stay well short
  /// of the whole run.
  double shareOfSlot(const Round& round) const {
    const auto earlier = std::ranges::count(round.sent(), Phase::MidRun, &SentSignal::phase);
    const double growth = config_.signals < 100 ? 0.05 : 0.02;
    return slotScale_ *
           std::min(growth * static_cast<double>(2 + earlier), report_.profile.tick ? 0.5 : 0.8);
  }

  void playPlan(Round& round, SignalPlan& plan) {
    aimsOfRound_.clear();
    while (!round.isOver() && report_.faults.empty()) {
      const WorkLedger& ledger = round.ledger();
      if (ledger.keptShare() > kMostRepeats || (extras_ == kMostExtras && !keepsWork_))
        return round.blame(FaultKind::FromScratch,
                           "it starts again from scratch or from an old checkpoint, and never "
                           "finishes in short slots");
      std::optional<Aim> aim = plan.take(
          {round.isFresh(), ledger.hasCheckpoint(), keepsWork_ && ledger.keptShare() > 0.4,
           ledger.hasCheckpoint() && !round.sent().back().inSave.empty()});
      const bool isExtra = !aim && lacksProof();
      if (isExtra) aim = plan.extra();
      if (round.start(aim, shareOfSlot(round))) {
        aimsOfRound_.push_back(*aim);
        extras_ += isExtra ? 1 : 0;
        noteObedience(round);
      } else if (aim && !isExtra) {
        plan.retry(*aim);
      }
      reporter_.progress(
          kDrillTask,
          std::min(static_cast<double>(report_.signals.size()) / config_.signals, 0.99));
    }
    if (!round.isFinished() || !checkOutputs(round) || !report_.faults.empty()) return;
    round.start(std::nullopt);
    if (const auto change =
            round.isFinished() ? firstDifference(round.outputs(), round.history()) : std::nullopt)
      round.blame(FaultKind::RerunChanges,
                  "running it again after its end changed its outputs: " + *change);
  }

  /// Returns whether they are right.
  bool checkOutputs(const Round& round) {
    const std::optional<std::string> difference = firstDifference(round.outputs(), round.history());
    if (!difference) return true;
    const Fault fault{FaultKind::Differs,
                      "its outputs differ from those of the undisturbed run: " + *difference,
                      round.sent(), round.last().lastLines};
    if (round.sent().size() > 1) {
      difference_ = fault;
    } else {
      report_.add(fault);
      difference_.reset();
    }
    return false;
  }

  /// A job that runs on to its end may meet the grace only because the drill's run is short.
  void noteObedience(const Round& round) {
    const SentSignal& signal = round.sent().back();
    if (signal.number != SIGTERM || signal.phase != Phase::MidRun) return;
    Obedience& tally = obedience_[signal.wholeTree];
    tally.obeyed = tally.obeyed || !round.isFinished();
    // Near the end of a round, finishing may be the quickest way to stop.
    if (round.isFinished() && round.ledger().keptShare() < 0.5)
      tally.ignored.push_back({FaultKind::IgnoresSigterm,
                               "it never obeyed a SIGTERM, but ran on to its end",
                               {signal},
                               round.last().lastLines});
  }

  void checkStops(bool isLast = false) {
    for (const auto& [wholeTree, tally] : obedience_) {
      if (!tally.obeyed && tally.ignored.size() >= (isLast ? 1 : 2))
        report_.add(tally.ignored.back());
    }
    if (config_.mayDieOfTerm) return;
    if (auto fault = findStopsThatSaveNothing(report_.profile, report_.checkpoints))
      report_.add(std::move(*fault));
  }

  /// Gives each ordinary signal a round of its own, unless it is already known to do harm. That
  /// also finds which signal made the outputs differ. If none of them did, it tries the round's
  /// own.
  void diagnose(const std::vector<Aim>& basics) {
    const auto playAlone = [&](const Aim& aim) {
      playRound([&](Round& round) {
        round.start(aim, 0.4 * slotScale_);
        if (!round.isOver()) round.start(std::nullopt);
        if (round.isFinished()) checkOutputs(round);
      });
    };
    for (const Aim& aim : basics) {
      const auto isKnown = [&](const Fault& fault) {
        return fault.kind == FaultKind::Untested || !isRepeatable_ ||
               (fault.signals.size() == 1 && fault.signals[0].number == aim.signal &&
                fault.signals[0].wholeTree == aim.wholeTree);
      };
      if (std::ranges::none_of(report_.faults, isKnown)) playAlone(aim);
    }
    for (const Aim& aim : aimsOfRound_) {
      if (difference_ && (aim.signal != SIGTERM || aim.moment != Moment::MidRun)) playAlone(aim);
    }
    if (difference_) report_.add(*difference_);
  }

  /// How many times the whole work a round may save without finishing. It allows for a busy
  /// machine.
  static constexpr double kMostRepeats = 4;
  static constexpr int kMostExtras = 20;

  struct Obedience {
    bool obeyed = false;
    std::vector<Fault> ignored;
  };

  const DrillConfig& config_;
  const StopToken& stop_;
  const Reporter& reporter_;
  const DrillFolder folder_;
  DrillReport report_;
  std::optional<Baseline> baseline_;
  bool isRepeatable_ = false;
  bool hasThirdRun_ = false;

  double slotScale_ = 1;
  bool keepsWork_ = false;
  int extras_ = 0;
  std::map<bool, Obedience> obedience_;  // By whether the signal went to the whole tree.
  std::vector<Aim> aimsOfRound_;
  std::optional<Fault> difference_;  // One that no single signal has been found to cause.
};

}  // namespace

DrillReport drill(const DrillConfig& config, const StopToken& stop, const Reporter& reporter) {
  return Drill(config, stop, reporter).go();
}

}  // namespace fermata::tools
