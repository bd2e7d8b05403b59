#include "tools/drill/slot.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "stop/outcome_message.hpp"
#include "tools/drill/freezer.hpp"
#include "tools/drill/job_log.hpp"

namespace fermata::tools {
namespace {

using namespace std::chrono_literals;

std::string placeAfter(const JobEvent& event) {
  const char* place = event.activity == Activity::Removed ? "just after removing"
                      : event.completesFile()             ? "just after saving"
                      : event.isFolder                    ? "just after making"
                                                          : "while writing";
  return fmt::format("{} '{}'", place, event.subject);
}

ChildProcess childFor(const DrillConfig& config, const SlotPlan& plan) {
  std::vector<std::string> command = config.command;
  for (std::string& word : command) word = replaceAll(word, kFolderMark, plan.folder.string());
  return {.body = command,
          .log = plan.log,
          // The workers of PyTorch's DataLoader look for their parent every 5 s.
          .linger = std::max<std::chrono::milliseconds>(10s, config.grace),
          // Python would hold its lines back, and no launcher should hear of the drill's stops.
          .environment = {{"PYTHONUNBUFFERED", "1"}, {detail::kOutcomeVariable, ""}}};
}

class SlotRunner {
 public:
  SlotRunner(const DrillConfig& config, const SlotPlan& plan, const StopToken& stop)
      : config_(config),
        plan_(plan),
        profile_(plan.profile != nullptr ? *plan.profile : noProfile_),
        aim_(plan.aim),
        stop_(stop),
        watch_(plan.folder, /*withReads=*/true),
        log_(plan.log),
        group_(stop, {.grace = config.grace}),
        child_(group_.add(childFor(config, plan))) {}

  Slot run() {
    std::optional<WorkerResult> result;
    for (bool isUrgent = false; !(result = group_.waitFor(child_, {})) && !stop_.stopRequested();) {
      pollfd changes{watch_.descriptor(), POLLIN, 0};
      const timespec pause{.tv_nsec = isUrgent ? 50'000 : 1'000'000};
      ::ppoll(&changes, 1, &pause, nullptr);
      const bool held = isArmed_ && freezer_.isHolding();
      observe();
      slot_.signal ? followSignal() : awaitMoment();
      isUrgent = isArmed_ && freezer_.resume(held);
    }
    stop_.throwIfStopped();
    if (result->error) std::rethrow_exception(result->error);
    aim_.reset();
    isCollected_ = true;
    while (observe()) stop_.throwIfStopped();
    slot_.result = std::move(*result);
    slot_.trace.time = slot_.result.ended - started_;
    if (slot_.signal)
      slot_.timeToStop = std::max(slot_.trace.time - slot_.signal->time, Seconds(0));
    slot_.lastLines = log_.lastLines();
    return std::move(slot_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  Seconds now() const { return Clock::now() - started_; }
  bool wasKilled() const { return slot_.signal && slot_.signal->number == SIGKILL; }

  /// Returns whether there was any event.
  bool observe() {
    // An event that is read just after the end may have come before it.
    const bool hadEnded = hasEnded_;
    hasEnded_ = hadEnded || isCollected_ || (slot_.signal && !group_.signal(child_, 0));
    std::vector<JobEvent> events = watch_.take();
    for (JobEvent& line : log_.take()) events.push_back(std::move(line));
    for (JobEvent& event : events) {
      // The kernel closes the files of a killed process, however little they hold.
      if (event.activity == Activity::Closed && wasKilled()) continue;
      event.time = now();
      if (hadEnded && slot_.signal &&
          (event.activity == Activity::Began || event.activity == Activity::Renamed))
        slot_.outlivedByWriter = true;
      note(slot_.trace.events.emplace_back(std::move(event)));
    }
    const bool needsProcesses = plan_.profile == nullptr || (aim_ && (!ready_ || isArmed_));
    if (needsProcesses && now() >= nextScan_) scanProcesses();
    if (!slot_.workBegan && !profile_.tick && ready_ && (read_ || !plan_.readsCheckpoint)) {
      const Seconds begins = std::max(*ready_ + profile_.untilWork, read_.value_or(Seconds(0)));
      if (now() >= begins) slot_.workBegan = begins;
    }
    return !events.empty();
  }

  void note(const JobEvent& event) {
    if (event.activity == Activity::Read && !read_) read_ = event.time;
    if (!event.wasFound && kindOf(event) == profile_.tick) {
      if (++slot_.ticks == 1)
        slot_.workBegan = std::max(event.time - profile_.tickInterval, ready_.value_or(Seconds(0)));
      newestTick_ = event.time;
      if (slot_.ticks == ticksInSlot()) lastTick_ = event.time;
    }
    if (!event.changesFolder() || !aim_) return;
    const EventKind point = profile_.pointOf(event);
    if (point == profile_.lastChange) lastChange_ = event.time;
    // The job has got past the point before it could be suspended, so its next save is tried.
    const bool comesAgain =
        aim_->moment == Moment::InSave && aim_->point.when == SavePoint::When::Periodic;
    if (hit_ && comesAgain && overshoots_++ < 2) hit_.reset();
    if (!isArmed_ || hit_) return;
    if (aim_->moment == Moment::InSave ? point == aim_->point.kind : ++changes_ == aim_->ordinal)
      hit_ = placeAfter(event);
  }

  /// Reading /proc takes long on a busy machine, so it gets at most a tenth of the time.
  void scanProcesses() {
    const Seconds began = now();
    processes_ = detail::jobProcesses();
    handlers_ = static_cast<int>(std::ranges::count_if(
        processes_, [](const detail::JobProcess& process) { return process.catches(SIGTERM); }));
    slot_.trace.handlers.emplace_back(began, handlers_);
    if (!ready_ && handlers_ >= profile_.handlers) ready_ = profile_.handlers == 0 ? 0s : began;
    if (isArmed_) freezer_.cover(processes_);
    nextScan_ =
        began + std::max<Seconds>(10 * (now() - began), std::min<Seconds>(began / 10, 10ms));
  }

  /// It varies, so that signals don't always meet the periodic saves in the same way.
  double shareOfSlot() const {
    return plan_.share * (0.7 + 0.3 * (plan_.aim ? plan_.aim->fraction : 0));
  }
  int ticksInSlot() const { return std::max(1, static_cast<int>(shareOfSlot() * profile_.ticks)); }

  /// Whether the job has done this slot's share of its work, and `fraction` of a tick more.
  bool hasWorked(double fraction) const {
    if (!profile_.tick)
      return slot_.workBegan && now() >= *slot_.workBegan + shareOfSlot() * profile_.work;
    return lastTick_ && now() >= *lastTick_ + 0.9 * fraction * profile_.tickInterval;
  }

  bool isDue() const {
    const double fraction = aim_->fraction;
    switch (aim_->moment) {
      case Moment::StartUp: return now() >= fraction * (profile_.untilReady + profile_.untilWork);
      case Moment::FirstSteps: {
        const Seconds steps = profile_.tick ? profile_.tickInterval : 0.05 * profile_.work;
        return slot_.ticks > 0 ||
               (ready_ && now() >= *ready_ + fraction * (profile_.untilWork + steps));
      }
      case Moment::InPause:
        return newestTick_ && now() >= *newestTick_ + (0.4 + 0.4 * fraction) * profile_.pause;
      case Moment::InSave: return aim_->point.when != SavePoint::When::Periodic || hasWorked(0);
      case Moment::Shutdown:
        return lastChange_ && now() >= *lastChange_ + fraction * profile_.shutdown / 2;
      default: return hasWorked(0.15 + 0.85 * fraction);
    }
  }

  void awaitMoment() {
    if (plan_.profile != nullptr && now() > 10 * profile_.total + 3 * config_.grace)
      slot_.hung = group_.signal(child_, SIGKILL, /*wholeTree=*/true) || slot_.hung;
    if (!aim_ || (!hit_ && (isArmed_ || !isDue()))) return;
    if (aim_->moment >= Moment::MidRun && slot_.workBegan && plan_.spares(slot_.trace)) {
      aim_.reset();
      return release();
    }
    if (hit_) {
      send(aim_->signal, aim_->wholeTree, *hit_);
      return;
    }
    isArmed_ = aim_->moment == Moment::InSave || aim_->moment == Moment::InSaveOfStop;
    scanProcesses();
    // A data loader's workers come and go, and the signal should find them.
    const int wanted = aim_->wholeTree ? profile_.usualHandlers : profile_.handlers;
    if (aim_->moment == Moment::MidRun && handlers_ < wanted && !hasWorked(2)) return;
    if (aim_->moment == Moment::InSaveOfStop) {
      send(SIGTERM, config_.wholeTree.value_or(false));
    } else if (aim_->moment != Moment::InSave) {
      send(aim_->signal, aim_->wholeTree);
    }
  }

  Phase phase() const {
    const bool isReady = handlers_ >= profile_.handlers;
    if (lastChange_ || (slot_.workBegan && ready_ && !isReady)) return Phase::Ending;
    return slot_.workBegan && (isReady || slot_.ticks > 1) ? Phase::MidRun : Phase::Starting;
  }

  void send(int signal, bool wholeTree, const std::string& inSave = "") {
    if (!inSave.empty()) freezer_.disarm();
    // A scheduler never kills only the script around a trainer, and nor does a lack of memory.
    if (signal == SIGKILL && !processes_.empty() && detail::isShell(processes_.front().id))
      wholeTree = true;
    const SentSignal sent{signal, wholeTree, slot_.signal ? slot_.signal->phase : phase(), inSave,
                          now()};
    if (group_.signal(child_, signal, wholeTree)) slot_.signal = sent;
    if (!inSave.empty() || !slot_.signal) {
      aim_.reset();
      release();
    }
  }

  /// The SIGCONT takes the same way as the signal before it, so it can't arrive first.
  void release() {
    if (!std::exchange(isArmed_, false)) return;
    freezer_.disarm();
    group_.signal(child_, SIGCONT, /*wholeTree=*/true);
  }

  void followSignal() {
    if (isArmed_ && hit_ && !hasEnded_) send(SIGKILL, aim_->wholeTree, *hit_ + " for a stop");
    // Descendants may still be suspended, and the command can no longer pass a signal on.
    if (hasEnded_ && !isArmed_ && freezer_.isHolding()) freezer_.resume(/*held=*/true);
    if (!hasEnded_ && now() - slot_.signal->time >= config_.grace)
      group_.signal(child_, SIGKILL, /*wholeTree=*/true);
    // What trains on after the command was killed is the real trainer, and the command only its
    // launcher. A scheduler would have killed both.
    if (wasKilled() && slot_.outlivedByWriter) {
      slot_.signal->wholeTree = true;
      for (const detail::JobProcess& process : detail::jobProcesses()) ::kill(process.id, SIGKILL);
    }
  }

  const DrillConfig& config_;
  const SlotPlan& plan_;
  const JobProfile noProfile_;
  const JobProfile& profile_;
  std::optional<Aim> aim_;
  const StopToken& stop_;
  FolderWatch watch_;
  JobLog log_;
  const Clock::time_point started_ = Clock::now();
  WorkerGroup group_;
  const WorkerGroup::Id child_;
  Freezer freezer_{plan_.folder};
  Slot slot_;

  std::vector<detail::JobProcess> processes_;
  int handlers_ = 0;
  Seconds nextScan_{0};
  std::optional<Seconds> ready_;
  std::optional<Seconds> read_;
  std::optional<Seconds> newestTick_;
  std::optional<Seconds> lastTick_;  // The last one of this slot's share.
  std::optional<Seconds> lastChange_;
  bool isArmed_ = false;
  int changes_ = 0;
  int overshoots_ = 0;
  std::optional<std::string> hit_;
  bool hasEnded_ = false;
  bool isCollected_ = false;
};

}  // namespace

Slot runSlot(const DrillConfig& config, const SlotPlan& plan, const StopToken& stop) {
  return SlotRunner(config, plan, stop).run();
}

}  // namespace fermata::tools
