#include "tools/drill/job_profile.hpp"

#include <algorithm>
#include <numeric>

namespace fermata::tools {
namespace {

using Times = std::vector<Seconds>;

Seconds spanOf(const Times& times) { return times.back() - times.front(); }

const JobEvent* lastChangeIn(const Trace& trace) {
  const auto last = std::find_if(trace.events.rbegin(), trace.events.rend(),
                                 [](const JobEvent& event) { return event.changesFolder(); });
  return last == trace.events.rend() ? nullptr : &*last;
}

Seconds endOfWork(const Trace& trace) {
  const JobEvent* last = lastChangeIn(trace);
  return last == nullptr ? trace.time : last->time;
}

std::map<EventKind, Times> possibleTicks(const Trace& trace) {
  // The last line may be read just after the save that has followed it.
  const Seconds end = endOfWork(trace) + std::chrono::milliseconds(5);
  std::map<EventKind, Times> times;
  std::set<EventKind> uncounted;
  for (const JobEvent& event : trace.events) {
    const bool isLine = event.activity == Activity::Printed && event.time <= end;
    if (isLine || event.completesFile() || (event.isFolder && event.activity == Activity::Began))
      times[kindOf(event)].push_back(event.time);
    if (event.wasFound) uncounted.insert(kindOf(event));
  }
  std::erase_if(times, [&](const auto& entry) { return uncounted.contains(entry.first); });
  return times;
}

std::optional<Seconds> whenReady(const Trace& trace, int handlers) {
  if (handlers == 0) return Seconds(0);
  for (const auto& [time, count] : trace.handlers) {
    if (count >= handlers) return time;
  }
  return std::nullopt;
}

int fewestHandlers(const Trace& trace, Seconds from, Seconds until) {
  int fewest = 0;
  for (const auto& [time, count] : trace.handlers) {
    if (time > until) break;
    fewest = time <= from ? count : std::min(fewest, count);
  }
  return fewest;
}

/// A job may prepare its data first, with a progress of its own. So of the events that go on for
/// long, this takes the one that ends last, and a save rather than a line.
Times timesOfTraining(std::map<EventKind, Times> candidates) {
  const auto isLine = [](const auto& entry) { return entry.first.first == Activity::Printed; };
  if (!std::ranges::all_of(candidates, isLine)) std::erase_if(candidates, isLine);
  Seconds widest{0};
  for (const auto& [kind, times] : candidates) widest = std::max(widest, spanOf(times));
  return std::ranges::max_element(candidates, {},
                                  [&](const auto& entry) {
                                    return std::pair(spanOf(entry.second) >= widest / 3,
                                                     entry.second.back());
                                  })
      ->second;
}

class Profiler {
 public:
  Profiler(const Trace& run, const Trace& other, const Trace& finished)
      : run_(run), other_(other), finished_(finished), end_(endOfWork(run)) {}

  JobProfile learn() {
    profile_.total = std::max(run_.time, other_.time);
    profile_.shutdown = std::max(run_.time - end_, Seconds(0));
    timeByClock();
    findTick();
    findUsualHandlers();
    listPaths();
    rankSavePoints();
    return profile_;
  }

 private:
  Seconds startOfWork() const { return profile_.untilReady + profile_.untilWork; }

  /// A start on a finished folder shows what a start costs, unless it does all the work again.
  void timeByClock() {
    // A launcher has its handlers long before its ranks, and a job may drop its own before its last
    // save.
    const Seconds late = (whenReady(run_, 1).value_or(Seconds(0)) + 3 * end_) / 4;
    profile_.handlers =
        std::max(fewestHandlers(run_, late, late), fewestHandlers(run_, end_, end_));
    profile_.untilReady = std::min(whenReady(run_, profile_.handlers).value_or(Seconds(0)), end_);
    const Seconds rest = end_ - profile_.untilReady;
    const Seconds idle = finished_.time - profile_.shutdown -
                         whenReady(finished_, profile_.handlers).value_or(finished_.time);
    const bool mayRetrain = idle > 0.8 * rest && lastChangeIn(finished_) != nullptr;
    profile_.untilWork =
        mayRetrain ? Seconds(0) : std::clamp<Seconds>(idle, Seconds(0), 0.9 * rest);
    profile_.work = end_ - startOfWork();
  }

  /// Takes the most frequent of the events that span most of the work. A line that a finished job
  /// prints as often belongs to its start or its end.
  void findTick() {
    std::map<EventKind, Times> candidates = possibleTicks(run_);
    std::map<EventKind, Times> inOther = possibleTicks(other_);
    std::map<EventKind, std::size_t> whenFinished;
    for (const JobEvent& event : finished_.events) ++whenFinished[kindOf(event)];
    // By the clock alone, the imports of a job that has its handlers early may look like work.
    const Seconds work = std::min(profile_.work, run_.time - finished_.time);
    std::erase_if(candidates, [&](const auto& entry) {
      const auto& [kind, times] = entry;
      return std::min(times.size(), inOther[kind].size()) < 3 || spanOf(times) < 0.15 * work ||
             end_ - times.back() > 2 * spanOf(times) ||
             (kind.first == Activity::Printed && 4 * whenFinished[kind] >= 3 * times.size());
    });
    if (candidates.empty()) return;
    const Times training = timesOfTraining(candidates);
    const auto& [kind, times] = *std::ranges::max_element(candidates, {}, [&](const auto& entry) {
      const bool isSteady = std::abs(std::ssize(entry.second) - std::ssize(inOther[entry.first])) <=
                            std::ssize(entry.second) / 20;
      // A rename ends a save, where a close may not.
      const Seconds overlap = std::min(entry.second.back(), training.back()) -
                              std::max(entry.second.front(), training.front());
      return std::tuple(overlap >= 0.7 * spanOf(training), isSteady, entry.second.size(),
                        entry.first.first, entry.second.back());
    });
    profile_.tick = kind;
    profile_.ticks = static_cast<int>(std::min(times.size(), inOther[kind].size()));
    profile_.tickInterval = spanOf(times) / (times.size() - 1);
    profile_.retrainsWhenFinished = kind.first != Activity::Printed &&
                                    whenFinished[kind] >= times.size() &&
                                    spanOf(times) >= 0.5 * (end_ - profile_.untilReady);
    timeByTicks(times);
    findPauses(times);
  }

  void findPauses(Times times) {
    times.push_back(end_);
    Times gaps;
    for (std::size_t at = 1; at < times.size(); ++at) gaps.push_back(times[at] - times[at - 1]);
    std::ranges::sort(gaps);
    const Seconds usual = gaps[gaps.size() / 2];
    std::erase_if(gaps,
                  [&](Seconds gap) { return gap < std::max(4 * usual, 0.02 * profile_.work); });
    if (gaps.empty()) return;
    profile_.pause = gaps[gaps.size() / 2];
    profile_.shareOfPauses = std::reduce(gaps.begin(), gaps.end()) / profile_.work;
  }

  void timeByTicks(const Times& times) {
    // The last one may be a final save, for which the handlers are gone.
    profile_.handlers = fewestHandlers(run_, times[1], times[times.size() - 2]);
    profile_.untilReady =
        std::min(whenReady(run_, profile_.handlers).value_or(Seconds(0)), times.front());
    profile_.untilWork =
        std::max(times.front() - profile_.tickInterval - profile_.untilReady, Seconds(0));
    profile_.work = end_ - startOfWork();
  }

  void findUsualHandlers() {
    std::vector<int> counts{profile_.handlers};
    for (const auto& [time, count] : run_.handlers) {
      if (time >= startOfWork() && time <= end_) counts.push_back(count);
    }
    std::ranges::sort(counts);
    profile_.usualHandlers = std::max(counts[counts.size() / 2], profile_.handlers);
  }

  void listPaths() {
    std::set<std::string> inOther;
    for (const JobEvent& event : other_.events) {
      if (event.changesFolder()) inOther.insert(patternOfPath(event.subject));
    }
    for (const JobEvent& event : run_.events) {
      const std::string pattern = patternOfPath(event.subject);
      if (!event.changesFolder() || !inOther.contains(pattern)) continue;
      profile_.knownPaths.insert(pattern);
      const bool isSave =
          event.isFolder ? event.activity != Activity::Removed : event.completesFile();
      if (isSave) ++profile_.saves[pattern];
      if (!event.renamedFrom.empty()) temporary_.insert(patternOfPath(event.renamedFrom));
    }
    // The older of two checkpoints may be kept by renaming it.
    for (const JobEvent& event : run_.events) {
      if (event.activity == Activity::Renamed) temporary_.erase(patternOfPath(event.subject));
    }
  }

  struct Occurrences {
    const JobEvent* first;
    Times times;
    Seconds untilNext = Seconds::max();  ///< From the first one to the next change of any kind.
  };

  /// Lower is riskier. A file that has its own name while it is written is the usual fault, and
  /// the next is a save whose parts appear one by one.
  int riskOf(const SavePoint& point, const Occurrences& seen) const {
    const bool isPeriodic = point.when == SavePoint::When::Periodic;
    const bool isTemporary = point.kind.second == "?" || liesIn(temporary_, seen.first->subject);
    if (point.kind.first == Activity::Began && !isTemporary) return isPeriodic ? 0 : 2;
    if (point.kind.first == Activity::Began && isPeriodic) return 3;
    const Seconds pause = isPeriodic ? 0.3 * spanOf(seen.times) / (seen.times.size() - 1) : end_;
    if (isTemporary || point.kind.first == Activity::Wrote || seen.untilNext > pause) return 8;
    return isPeriodic ? 1 : 4;
  }

  std::vector<std::pair<EventKind, Occurrences>> changesInOrder() const {
    std::vector<std::pair<EventKind, Occurrences>> changes;
    std::map<EventKind, std::size_t> places;
    for (const JobEvent& event : run_.events) {
      if (!event.changesFolder()) continue;
      if (!changes.empty()) {
        Occurrences& newest = changes.back().second;
        newest.untilNext = std::min(newest.untilNext, event.time - newest.first->time);
      }
      const auto [place, isNew] = places.try_emplace(profile_.pointOf(event), changes.size());
      if (isNew) changes.emplace_back(place->first, Occurrences{&event});
      changes[place->second].second.times.push_back(event.time);
    }
    return changes;
  }

  /// Each point makes the next of the same risk count for less, so that a save of many files
  /// doesn't use up the kills.
  void rankSavePoints() {
    const Seconds setUp =
        startOfWork() + (profile_.tick ? 0.5 * profile_.tickInterval : 0.1 * profile_.work);
    std::multimap<int, SavePoint> ranked;
    std::map<int, int> earlier;
    for (const auto& [kind, seen] : changesInOrder()) {
      const bool recurs = seen.times.size() > 1 && spanOf(seen.times) > 0.05 * profile_.work;
      const SavePoint point{kind, seen.times.back() < setUp ? SavePoint::When::SetUp
                                  : recurs                  ? SavePoint::When::Periodic
                                                            : SavePoint::When::Final};
      const int risk = riskOf(point, seen);
      ranked.emplace(2 * risk + 3 * earlier[risk]++, point);
      if (seen.first == lastChangeIn(run_)) profile_.lastChange = kind;
    }
    for (const auto& [rank, point] : ranked) profile_.savePoints.push_back(point);
  }

  const Trace& run_;
  const Trace& other_;
  const Trace& finished_;
  const Seconds end_;
  std::set<std::string> temporary_;
  JobProfile profile_;
};

}  // namespace

EventKind JobProfile::pointOf(const JobEvent& event) const {
  EventKind kind = kindOf(event);
  if (!knownPaths.contains(kind.second)) kind.second = "?";
  return kind;
}

std::set<std::string> JobProfile::periodicPaths() const {
  std::set<std::string> patterns;
  for (const auto& [pattern, count] : saves) {
    if (count > 1) patterns.insert(pattern);
  }
  return patterns;
}

JobProfile profileOf(const Trace& first, const Trace& second, const Trace& finished) {
  // The quicker run had the warmer caches, as the restarts will.
  return (first.time < second.time ? Profiler(first, second, finished)
                                   : Profiler(second, first, finished))
      .learn();
}

}  // namespace fermata::tools
