#include "tools/drill/slot.hpp"

#include <csignal>
#include <utility>

#include "base/text.hpp"
#include "tools/drill/outputs.hpp"

namespace fermata::tools {

Slot runSlot(const DrillConfig& config, const Path& folder, Seconds length, int signal,
             const StopToken& stop) {
  using Clock = std::chrono::steady_clock;
  std::vector<std::string> command = config.command;
  for (std::string& word : command) word = replaceAll(word, kFolderMark, folder.string());
  const Fingerprints before = fileStampsIn(folder);
  Slot slot;
  WorkerGroup group(stop, {.grace = config.grace});
  const Clock::time_point started = Clock::now();
  // Helpers that end with their parent need a moment to notice that it has gone.
  const auto child = group.add(ChildProcess{
      .body = command, .log = folder.string() + ".log", .linger = std::chrono::seconds(1)});
  auto result = group.waitFor(child, std::chrono::ceil<std::chrono::microseconds>(length));
  const Clock::time_point sent = Clock::now();
  if (!result && group.signal(child, signal, config.wholeTree)) {
    slot.signal = signal;
    result = group.waitFor(child, config.grace);
    if (!result) group.signal(child, SIGKILL, /*wholeTree=*/true);
  }
  slot.result = result ? std::move(*result) : group.wait(child);
  stop.throwIfStopped();
  if (slot.result.error) std::rethrow_exception(slot.result.error);
  slot.time = slot.result.ended - started;
  slot.timeToStop = std::max(slot.result.ended - sent, Clock::duration());
  slot.changedFolder = fileStampsIn(folder) != before;
  return slot;
}

}  // namespace fermata::tools
