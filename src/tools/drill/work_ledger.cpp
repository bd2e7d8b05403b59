#include "tools/drill/work_ledger.hpp"

#include <algorithm>

#include "fermata/last_run.hpp"

namespace fermata::tools {
namespace {

/// A numbered folder is one checkpoint, whichever of its files are read.
std::string checkpointPatternOf(const std::string& path) {
  const std::string pattern = patternOfPath(path);
  const std::size_t number = pattern.rfind('#');
  return pattern.substr(0, number == std::string::npos ? number : pattern.find('/', number));
}

}  // namespace

void WorkLedger::record(const Slot& slot) {
  const bool worked = slot.signal && slot.signal->phase == Phase::MidRun;
  if (worked || slot.result.succeeded()) settle(slot.trace);
  noteWrites(slot);
  noteSizes();
  ticks_ += slot.ticks;
  if (worked) {
    open_ = interruptionOf(slot);
    const bool stopHasSaved = newest_ && newest_->start == starts_ && newest_->followsStop;
    hasCheckpoint_ = hasCheckpoint_ || stopHasSaved;
  }
  if (slot.result.succeeded()) open_.reset();
  ++starts_;
}

bool WorkLedger::wasWrittenByStop(const std::string& path) const {
  const Write* write = writeOf(path);
  return write != nullptr && write->followsStop;
}

bool WorkLedger::ignoresCheckpoint(const Trace& trace) const {
  // With little work behind it, a job that has resumed takes about as long as one that has not.
  const int leastTicks = habits_.patterns.empty() ? 2 : 1;
  const bool wouldShow = profile_.tick ? ticks_ >= leastTicks : keptShare_ >= 0.3;
  if (!hasCheckpoint_ || !wouldShow || habits_.mayResumeUnseen) return false;
  const std::vector<Save> saves = savesRead(trace);
  return std::ranges::all_of(saves, [&](const Save& save) { return isSideFile(save, saves); });
}

bool WorkLedger::didAllWork(const Slot& slot) const {
  return shareOf(slot) >= (profile_.tick ? 1 : 0.85);
}

/// A file changes with the folder that it lies in, if that is renamed.
const WorkLedger::Write* WorkLedger::writeOf(std::string path) const {
  const Write* newest = nullptr;
  for (;; path.resize(path.rfind('/'))) {
    const auto found = writes_.find(path);
    if (found != writes_.end() &&
        (newest == nullptr ||
         std::tie(found->second.start, found->second.time) > std::tie(newest->start, newest->time)))
      newest = &found->second;
    if (path.find('/') == std::string::npos) return newest;
  }
}

std::vector<WorkLedger::Save> WorkLedger::savesRead(const Trace& trace) const {
  std::vector<Save> saves;
  std::set<std::string> rewritten;
  for (const JobEvent& event : trace.events) {
    if (event.changesFolder()) rewritten.insert(event.subject);
    if (event.activity != Activity::Read || rewritten.contains(event.subject)) continue;
    if (const Write* write = writeOf(event.subject); write != nullptr && write->isWhole)
      saves.emplace_back(event.subject, *write);
  }
  return saves;
}

/// Beside its periodic checkpoint, a restart may read a table of metrics that grows with each step,
/// or a small note of how the job ended. Those are newer than the checkpoint, but hold no work.
bool WorkLedger::isSideFile(const Save& file, const std::vector<Save>& others) const {
  const auto savesOf = [&](const std::string& path) {
    const auto found = profile_.saves.find(checkpointPatternOf(path));
    return found == profile_.saves.end() ? 0 : found->second;
  };
  const auto sizeOf = [&](const std::string& path) {
    return sizes_.contains(path) ? sizes_.at(path) : 0;
  };
  // The component writes this note only once it has saved all that is new.
  if (Path(file.first).filename() == LastRun::kFileName) return false;
  if (savesOf(file.first) < 2 && 16 * sizeOf(file.first) < habits_.size) return true;
  return std::ranges::any_of(others, [&](const Save& checkpoint) {
    const int saves = savesOf(checkpoint.first);
    if (saves < 2 || checkpoint.first == file.first) return false;
    const int own = savesOf(file.first);
    const bool grows = file.second.wasOpenAtSignal || (file.second.isInPlace && own >= 3 * saves);
    return (grows && !checkpoint.second.isInPlace) ||
           (own < 2 && 2 * sizeOf(file.first) < sizeOf(checkpoint.first));
  });
}

double WorkLedger::shareOf(const Slot& slot) const {
  if (profile_.tick) return static_cast<double>(slot.ticks) / profile_.ticks;
  const bool wasCutShort = slot.signal && !slot.result.succeeded();
  const Seconds until = wasCutShort ? slot.signal->time : slot.trace.time - profile_.shutdown;
  return (until - slot.workBegan.value_or(profile_.untilReady + profile_.untilWork)) /
         profile_.work;
}

WorkLedger::Interruption WorkLedger::interruptionOf(const Slot& slot) const {
  const SentSignal& signal = *slot.signal;
  Interruption interruption{
      starts_,
      {.signal = signal, .time = signal.time - *slot.workBegan, .lastLines = slot.lastLines},
      shareOf(slot)};
  for (const JobEvent& event : slot.trace.events) {
    if (event.time > signal.time && event.activity == Activity::Removed)
      interruption.loss.wasPruning = true;
    if (event.time <= signal.time && kindOf(event) == profile_.tick)
      interruption.ticks.push_back(event.time);
  }
  return interruption;
}

void WorkLedger::settle(const Trace& restart) {
  if (!open_) return;
  const auto saves = savesRead(restart);
  // A job may also resume from names alone, or from a file that it holds open for writing.
  const Write* kept = saves.empty() && newest_ ? &*newest_ : nullptr;
  for (const Save& save : saves) {
    const auto& [path, write] = save;
    if (isSideFile(save, saves)) continue;
    habits_.patterns.insert(checkpointPatternOf(path));
    if (kept == nullptr || std::tie(write.start, write.time) > std::tie(kept->start, kept->time))
      kept = &write;
  }
  hasCheckpoint_ = hasCheckpoint_ || !saves.empty();

  LostWork loss = open_->loss;
  const Seconds worked = loss.time;
  if (kept != nullptr && kept->start >= open_->start) {
    loss.saved = kept->start > open_->start || kept->time > loss.signal.time;
    loss.time = loss.saved ? Seconds(0) : std::min(loss.signal.time - kept->time, worked);
  }
  loss.ticks = static_cast<int>(std::ranges::count_if(
      open_->ticks, [&](Seconds tick) { return tick > loss.signal.time - loss.time; }));
  if (worked.count() > 0) keptShare_ += open_->share * (1 - loss.time / worked);
  habits_.losses.push_back(std::move(loss));
  open_.reset();
}

/// What a job writes before it works, such as its settings, holds no work.
void WorkLedger::noteWrites(const Slot& slot) {
  const bool isStop =
      slot.signal && slot.signal->number == SIGTERM && slot.result.signal != SIGKILL;
  const std::set<std::string> periodic = profile_.periodicPaths();
  std::map<std::string, std::pair<Seconds, Seconds>> open;  // The first and the last write.
  for (const JobEvent& event : slot.trace.events) {
    if (!event.changesFolder() || (event.isFolder && event.activity != Activity::Renamed)) continue;
    // A file that is closed at the exit is as old as its last write.
    const bool isInPlace = event.activity == Activity::Closed;
    const auto opened = open.extract(event.subject);
    const auto [first, last] = opened ? opened.mapped() : std::pair(event.time, event.time);
    if (event.activity == Activity::Began || event.activity == Activity::Wrote)
      open[event.subject] = {first, event.time};
    const Seconds time = isInPlace ? last : event.time;

    const bool followsStop = isStop && time > slot.signal->time;
    const bool holdsWork = followsStop || liesIn(periodic, event.subject) ||
                           (slot.workBegan && time > *slot.workBegan + 0.05 * profile_.work);
    const Write write{
        starts_,
        time,
        event.completesFile() && holdsWork,
        followsStop,
        isInPlace,
        isInPlace && slot.signal && first <= slot.signal->time && event.time > slot.signal->time};
    if (write.isWhole) newest_ = write;
    // A close without a write has changed nothing, unless the file was mapped into memory.
    if (isInPlace && !opened && !event.wasFound && writes_.contains(event.subject)) continue;
    writes_.insert_or_assign(event.subject, write);
  }
}

void WorkLedger::noteSizes() {
  namespace fs = std::filesystem;
  sizes_.clear();
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder_, error), end; entry != end;
       entry.increment(error)) {
    if (entry->is_regular_file(error))
      sizes_[entry->path().lexically_relative(folder_)] = entry->file_size(error);
  }
}

}  // namespace fermata::tools
