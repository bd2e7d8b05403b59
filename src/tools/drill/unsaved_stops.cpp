#include "tools/drill/unsaved_stops.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace fermata::tools {
namespace {

int savesPerRun(const JobProfile& profile, const CheckpointHabits& habits) {
  int saves = 1;
  for (const auto& [pattern, count] : profile.saves) {
    if (habits.patterns.empty() || habits.patterns.contains(pattern))
      saves = std::max(saves, count);
  }
  return saves;
}

/// A job that saves often may be saving after every step, unless its ticks show more steps.
bool hadWorkToSave(const LostWork& stop, int saves, Seconds work) {
  constexpr int kOften = 20;
  if (stop.saved || stop.ticks >= 2) return true;
  return saves < kOften && !stop.wasPruning && stop.time >= 0.1 * work / std::max(saves, 4);
}

}  // namespace

std::optional<Fault> findStopsThatSaveNothing(const JobProfile& profile,
                                              const CheckpointHabits& habits) {
  const int saves = savesPerRun(profile, habits);
  for (const bool onlyToTree : {false, true}) {
    std::vector<LostWork> stops = habits.losses;
    std::erase_if(stops, [&](const LostWork& loss) {
      return loss.signal.number != SIGTERM || (onlyToTree && !loss.signal.wholeTree) ||
             !loss.signal.inSave.empty() || !hadWorkToSave(loss, saves, profile.work);
    });
    const auto unsaved = std::ranges::count(stops, false, &LostWork::saved);
    // Ticks that were not saved are surer evidence than time.
    const auto lostTicks =
        std::ranges::count_if(stops, [](const LostWork& stop) { return stop.ticks >= 2; });
    const bool areMost = (lostTicks >= 3 && 2 * lostTicks >= std::ssize(stops)) ||
                         (unsaved >= 3 && 4 * unsaved >= 3 * std::ssize(stops));
    if (!areMost) continue;
    const LostWork& worst = *std::ranges::max_element(stops, {}, &LostWork::time);
    return Fault{FaultKind::StopSavesNothing,
                 fmt::format("{} of {} stops kept nothing since the last periodic save, and lost "
                             "up to {:.3f} s of work",
                             unsaved, stops.size(), worst.time.count()),
                 {worst.signal},
                 worst.lastLines};
  }
  return std::nullopt;
}

}  // namespace fermata::tools
