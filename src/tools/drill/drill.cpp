#include "tools/drill/drill.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <random>
#include <system_error>

#include "tools/drill/outputs.hpp"
#include "tools/drill/slot.hpp"

namespace fermata::tools {
namespace {

namespace fs = std::filesystem;

/// Returns an absolute path, so that the command may change directory. If a shell could misread
/// that path, it returns the path as it was given.
Path makeDrillFolder(const Path& parent) {
  std::string folder = parent / "fermata-drill-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) {
    throw InputError(fmt::format("cannot make a folder in --dir '{}': {}", parent.string(),
                                 std::generic_category().message(errno)));
  }
  const std::string absolute = fs::absolute(folder).lexically_normal();
  const bool plain = std::ranges::all_of(absolute, [](unsigned char character) {
    return std::isalnum(character) != 0 ||
           std::string_view("/._-").find(static_cast<char>(character)) != std::string_view::npos;
  });
  return plain ? absolute : folder;
}

class Drill {
 public:
  Drill(const DrillConfig& config, const StopToken& stop, const Reporter& reporter)
      : config_(config),
        stop_(stop),
        reporter_(reporter),
        home_(makeDrillFolder(config.parent)),
        random_(config.seed) {}

  DrillReport go() {
    try {
      runUndisturbed();
      while (hasSignalsLeft() && report_.broken.empty()) runRound();
    } catch (const Stopped&) {
      discard(home_);
      throw;
    }
    const bool soundSoFar = report_.broken.empty();
    if (soundSoFar && report_.terms > 0 && !obeyedTerm_) {
      report_.broken.insert(
          "it never obeyed a SIGTERM: it ran on to its end, or died while starting");
    }
    if (soundSoFar && report_.inMidRun == 0) {
      report_.broken.insert("no signal landed in mid-run; give a longer run, or more --signals");
    }
    if (report_.broken.empty()) discard(home_);
    if (fs::exists(home_)) report_.kept = home_;
    std::ranges::sort(report_.secondsToStop);
    return report_;
  }

 private:
  bool hasSignalsLeft() const { return report_.terms + report_.kills < config_.signals; }

  Seconds patience() const { return 10 * undisturbed_ + 3 * config_.grace; }
  Seconds work() const { return undisturbed_ - startUp_; }

  /// Returns a random number from 0 to below 1. It is the same with every standard library.
  double draw() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  void discard(const Path& folder) const {
    std::error_code ignored;
    if (!config_.keep) fs::remove_all(folder, ignored);
  }

  void runUndisturbed() {
    const Path folder = home_ / "undisturbed";
    fs::create_directory(folder);
    reporter_.info(fmt::format("Running undisturbed, in '{}'", folder.string()));
    const Slot slot = runSlot(config_, folder, std::chrono::years(10), SIGKILL, stop_);
    if (!slot.result.succeeded()) {
      const bool unfound = (slot.result.status == 126 || slot.result.status == 127) &&
                           fs::is_empty(folder.string() + ".log");
      throw InputError(fmt::format(
          "even undisturbed, '{}' {}; its output is in '{}.log'", config_.command.front(),
          unfound ? "can't be found or executed" : slot.result.ending(), folder.string()));
    }
    noteLeftovers(slot, "its end");
    undisturbed_ = slot.time;
    report_.undisturbedSeconds = slot.time.count();
    outputs_ = outputsToCompare(config_, folder);
    expected_ = checksumsOf(outputs_, folder, stop_);
    if (expected_.empty()) throw InputError("--compare names only empty folders");

    // Starting a finished run again shows what a start costs, unless that does all the work again.
    const Slot again = runSlot(config_, folder, patience(), SIGKILL, stop_);
    if (again.result.succeeded() && again.time < 0.9 * undisturbed_) startUp_ = again.time;
  }

  void runRound() {
    const Path folder = home_ / fmt::format("round-{}", ++report_.rounds);
    fs::create_directory(folder);
    reporter_.info(fmt::format("Round {}, after {} of {} signals", report_.rounds,
                               report_.terms + report_.kills, config_.signals));
    const int signalsBefore = report_.terms + report_.kills;
    Slot slot;
    int starts = 0;
    const Seconds before(report_.disturbedSeconds);
    do {
      slot = hasSignalsLeft() ? runDisturbed(folder, starts++) : runToEnd(folder);
    } while (!slot.result.succeeded() && canGoOn_);
    if (!canGoOn_) return;
    // Times vary too much to fail a command because of them, so this is only a warning.
    const Seconds earlier =
        Seconds(report_.disturbedSeconds) - before - slot.time - starts * startUp_;
    if (report_.inMidRun > 0 && earlier > work() && slot.time - startUp_ > 0.9 * work())
      report_.mayKeepNoProgress = true;

    // A scheduler may start a job again that has just finished, and that must change nothing.
    const Fingerprints found = checksumsOf(outputs_, folder, stop_);
    compare(found);
    if (runToEnd(folder).result.succeeded() && checksumsOf(outputs_, folder, stop_) != found) {
      report_.broken.insert(slot.signal == SIGTERM && found != expected_
                                ? "it exited with 0 after SIGTERM, although it wasn't finished"
                                : "running it again after its end changed its outputs");
    }
    if (report_.broken.empty()) discard(folder);
    // Otherwise a command that is quicker than any signal would be run for ever.
    idleRounds_ = report_.terms + report_.kills == signalsBefore ? idleRounds_ + 1 : 0;
    if (idleRounds_ == 10) report_.broken.insert("no signal landed; give a longer run");
  }

  /// Time slots grow, so that the round ends however slow a start is. Some slots are short, so that
  /// their signal arrives during start-up.
  Slot runDisturbed(const Path& folder, int earlierStarts) {
    const Seconds span = work() * (0.1 + 0.02 * earlierStarts);
    const bool early = draw() < 0.25;
    const Seconds length = early ? (startUp_ + 0.2 * span) * draw() : startUp_ + span * draw();
    const int signal = draw() < config_.killShare ? SIGKILL : SIGTERM;
    Slot slot = runSlot(config_, folder, length, signal, stop_);
    if (slot.signal == 0) {
      checkOwnEnd(slot);
      return slot;
    }
    ++(signal == SIGKILL ? report_.kills : report_.terms);
    if (slot.changedFolder && !slot.result.succeeded()) ++report_.inMidRun;
    if (signal == SIGTERM) {
      checkSigterm(slot);
    } else {
      tally(slot, "SIGKILL");
    }
    return slot;
  }

  Slot runToEnd(const Path& folder) {
    Slot slot = runSlot(config_, folder, patience(), SIGKILL, stop_);
    if (slot.signal == 0) {
      checkOwnEnd(slot);
    } else {
      report_.broken.insert(
          fmt::format("a restart hung, and was killed after {:.1f} s", patience().count()));
      canGoOn_ = false;
    }
    return slot;
  }

  void checkOwnEnd(const Slot& slot) {
    tally(slot, "no signal");
    if (slot.result.succeeded()) return;
    report_.broken.insert(fmt::format("a restart {}", slot.result.ending()));
    canGoOn_ = false;
  }

  void checkSigterm(const Slot& slot) {
    const WorkerResult& result = slot.result;
    // No program can catch a signal from its first instruction on, and until it has written
    // something, it has nothing to lose.
    const bool early = result.signal == SIGTERM && !slot.changedFolder;
    tally(slot, "SIGTERM", early ? " while starting" : "");
    report_.secondsToStop.push_back(slot.timeToStop.count());
    const bool allowedDeath = result.signal == SIGTERM && config_.mayDieOfTerm;
    obeyedTerm_ = obeyedTerm_ || result.status != 0 || allowedDeath;
    const bool asAgreed = result.signal == 0
                              ? result.status == config_.stopStatus || result.status == 0
                              : early || allowedDeath;
    if (slot.timeToStop >= config_.grace) {
      ++report_.lateStops;
      report_.broken.insert("it didn't stop within the grace, and was killed");
    } else if (!asAgreed) {
      report_.broken.insert(
          fmt::format("after SIGTERM it {}, and didn't exit with {}; see --stop-status",
                      result.ending(), config_.stopStatus));
    }
  }

  void tally(const Slot& slot, const char* cause, const char* when = "") {
    ++report_.endings[fmt::format("{}: {}{}", cause, slot.result.ending(), when)];
    report_.disturbedSeconds += slot.time.count();
    noteLeftovers(slot, slot.signal != 0 ? cause : "its end");
  }

  void noteLeftovers(const Slot& slot, const char* after) {
    if (slot.result.leftovers.empty()) return;
    report_.leftovers.insert(slot.result.leftovers.begin(), slot.result.leftovers.end());
    report_.broken.insert(fmt::format(
        "it left processes behind after {}; a wrapper must exec, or needs --whole-tree", after));
  }

  void compare(Fingerprints found) {
    for (const auto& [name, checksum] : expected_) found.try_emplace(name);
    for (const auto& [name, checksum] : found) {
      const bool same = expected_.contains(name) && expected_.at(name) == checksum;
      report_.identical[name] = same;
      if (!same) report_.broken.insert("its outputs differ from those of the undisturbed run");
    }
  }

  const DrillConfig& config_;
  const StopToken& stop_;
  const Reporter& reporter_;
  const Path home_;
  std::mt19937_64 random_;
  DrillReport report_;

  Seconds undisturbed_{0};
  Seconds startUp_{0};
  std::vector<Path> outputs_;
  Fingerprints expected_;
  bool canGoOn_ = true;
  bool obeyedTerm_ = false;
  int idleRounds_ = 0;
};

}  // namespace

DrillReport drill(const DrillConfig& config, const StopToken& stop, const Reporter& reporter) {
  return Drill(config, stop, reporter).go();
}

}  // namespace fermata::tools
