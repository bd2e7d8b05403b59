#include "tools/drill/round.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace fermata::tools {
namespace {

bool savedAfterSignal(const Slot& slot) {
  return std::ranges::any_of(slot.trace.events, [&](const JobEvent& event) {
    return event.completesFile() && event.time > slot.signal->time;
  });
}

}  // namespace

Round::Round(const Parts& parts, std::string name)
    : parts_(parts),
      name_(std::move(name)),
      ledger_(parts.folder.forJob(), parts.report.profile, parts.report.checkpoints) {}

bool Round::start(const std::optional<Aim>& aim, double share) {
  const auto ignoresCheckpoint = [this](const Trace& trace) {
    return ledger_.ignoresCheckpoint(trace);
  };
  const CheckpointHabits& habits = parts_.report.checkpoints;
  last_ = runSlot(parts_.config,
                  {.folder = parts_.folder.forJob(),
                   .log = parts_.folder.logOf(name_),
                   .profile = &parts_.report.profile,
                   .aim = aim,
                   .share = share,
                   .readsCheckpoint = ledger_.hasCheckpoint() && !habits.patterns.empty(),
                   // Only the rest of the run can show whether it has begun again.
                   .spares = ignoresCheckpoint},
                  parts_.stop);
  const bool ignoredCheckpoint = !finished_ && ignoresCheckpoint(last_.trace);
  ledger_.record(last_);
  finished_ = last_.result.succeeded();
  if (last_.signal) sent_.push_back(*last_.signal);
  tally();
  const bool ranOn = ignoredCheckpoint || (finished_ && last_.signal);
  const bool hadShortSlot = aim && aim->moment == Moment::MidRun && !ranOn;
  // By the clock, a start's share is known only roughly.
  hadLongStart_ = hadLongStart_ || (!hadShortSlot && ledger_.shareOf(last_) >=
                                                         (parts_.report.profile.tick ? 1 : 0.6));
  if (!last_.signal) {
    judgeOwnEnd(ignoredCheckpoint);
    return false;
  }
  if (last_.signal->number == SIGTERM) judgeStop();
  return true;
}

Outputs Round::outputs() const {
  return readOutputs(parts_.config, parts_.folder.forJob(), parts_.stop);
}

RunHistory Round::history() const {
  return {parts_.report.checkpoints.patterns,
          [this](const std::string& path) { return ledger_.wasWrittenByStop(path); }};
}

void Round::blame(FaultKind kind, std::string what) {
  Fault fault{kind, std::move(what), {}, last_.lastLines};
  // A signal during the start may have come before the job could show the harm of the one before.
  for (auto signal = sent_.rbegin(); signal != sent_.rend(); ++signal) {
    fault.signals.insert(fault.signals.begin(), *signal);
    if (last_.signal || signal->phase != Phase::Starting || !signal->inSave.empty()) break;
  }
  parts_.report.add(std::move(fault));
}

void Round::tally() {
  DrillReport& report = parts_.report;
  const std::optional<SentSignal>& signal = last_.signal;
  const char* cause = !signal ? "no signal" : signal->number == SIGKILL ? "SIGKILL" : "SIGTERM";
  std::string ending = fmt::format("{}: {}", cause, last_.result.ending());
  const bool isUsual = !signal || signal->number == SIGKILL || last_.result.succeeded() ||
                       last_.result.status == parts_.config.stopStatus;
  if (!isUsual && signal->phase != Phase::MidRun)
    ending += " " + describePhase({.phase = signal->phase});
  ++report.endings[ending];
  report.disturbed += last_.trace.time;
  if (signal) report.signals.push_back(*signal);

  const std::vector<std::string>& leftovers = last_.result.leftovers;
  if (leftovers.empty()) return;
  report.leftovers.insert(leftovers.begin(), leftovers.end());
  report.add({FaultKind::Leftovers,
              fmt::format("it left processes behind after {}: {}", signal ? cause : "its end",
                          fmt::join(leftovers, ", ")),
              signal ? std::vector{*signal} : std::vector<SentSignal>(), last_.lastLines});
}

void Round::judgeOwnEnd(bool ignoredCheckpoint) {
  stuck_ = !finished_;
  if (last_.hung) {
    blame(FaultKind::RestartHangs,
          fmt::format("a restart hung, and was killed after {:.1f} s", last_.trace.time.count()));
  } else if (stuck_) {
    blame(FaultKind::RestartFails,
          fmt::format("a {} {}", isFresh() ? "start that got no signal" : "restart",
                      last_.result.ending()));
  } else if (ignoredCheckpoint && !ledger_.didAllWork(last_)) {
    parts_.report.checkpoints.mayResumeUnseen = true;
  } else if (ignoredCheckpoint && !parts_.report.checkpoints.patterns.empty()) {
    blame(FaultKind::LostCheckpoint, "its checkpoint was lost, and it started again from scratch");
  } else if (ignoredCheckpoint) {
    blame(FaultKind::FromScratch, "it read no checkpoint, and started again from scratch");
  }
}

void Round::judgeStop() {
  const DrillConfig& config = parts_.config;
  const WorkerResult& result = last_.result;
  const SentSignal signal = *last_.signal;
  parts_.report.secondsToStop.push_back(last_.timeToStop.count());
  if (last_.timeToStop >= config.grace) {
    ++parts_.report.lateStops;
    if (!isComplete())
      blame(FaultKind::LateStop, "it didn't stop within the grace, and was killed");
    return;
  }
  if (result.succeeded()) return judgeSuccessAfterStop();
  // No program can catch a signal from its first instruction to its last.
  if (signal.phase != Phase::MidRun) return;

  // A handler may save, and then end the process with the signal, which a shell reports as 143.
  const bool reraised =
      config.stopStatus == kExitStopped && savedAfterSignal(last_) && !last_.outlivedByWriter;
  const bool isAgreed = result.signal == SIGTERM
                            ? config.mayDieOfTerm || reraised
                            : result.signal == 0 && result.status == config.stopStatus;
  if (isAgreed && last_.outlivedByWriter && !(config.mayDieOfTerm && signal.wholeTree))
    return blame(FaultKind::EndsBeforeSave, "it ended while a process of the job was still saving");
  if (isAgreed || (!last_.outlivedByWriter && isComplete())) return;
  blame(result.signal == SIGTERM ? FaultKind::DiesOfSigterm
        : signal.wholeTree       ? FaultKind::WrongStatusForTree
                                 : FaultKind::WrongStatus,
        fmt::format("after SIGTERM it {}{}, and didn't exit with {}", result.ending(),
                    savedAfterSignal(last_) ? "" : " without saving", config.stopStatus));
}

/// The job may have finished just then. If it has not, its next start has work to do.
void Round::judgeSuccessAfterStop() {
  const Outputs before = outputs();
  if (!anyDiffers(parts_.baseline.compare(before, history()))) return;
  const std::vector<std::string> lastLines = last_.lastLines;
  finished_ = false;
  start(std::nullopt);
  if (!finished_ ||
      !anyDiffers(Baseline(outputs(), parts_.report.profile.work, {}).compare(before, {})))
    return;
  parts_.report.add({FaultKind::FalseSuccess,
                     "it exited with 0 after SIGTERM, although it wasn't finished",
                     {sent_.back()},
                     lastLines});
}

bool Round::isComplete() const {
  return !anyDiffers(parts_.baseline.compare(outputs(), history()));
}

}  // namespace fermata::tools
