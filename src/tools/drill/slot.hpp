// Runs the drilled command once, follows its progress, and sends a signal when its moment has come.

#pragma once

#include <functional>

#include "fermata/workers.hpp"
#include "tools/drill/signal_plan.hpp"

namespace fermata::tools {

enum class Phase { Starting, MidRun, Ending };

/// A signal as it landed.
struct SentSignal {
  int number = 0;
  bool wholeTree = false;
  Phase phase = Phase::Starting;
  std::string inSave;  ///< For a signal in a save, says where, as "while writing 'ckpt.pt'".
  Seconds time{0};
};

/// One start of the drilled command, and how it ended.
struct Slot {
  WorkerResult result;
  Trace trace;
  std::optional<SentSignal> signal;  ///< It is empty if the command ended first.
  Seconds timeToStop{0};
  std::optional<Seconds> workBegan;
  int ticks = 0;
  bool hung = false;              ///< It was killed because it ran for far too long.
  bool outlivedByWriter = false;  ///< After the command's end, a descendant changed the folder.
  std::vector<std::string> lastLines;
};

struct SlotPlan {
  Path folder;
  Path log;                             ///< The command's output is appended to it.
  const JobProfile* profile = nullptr;  ///< It is null while the profile is being learnt.
  std::optional<Aim> aim;
  double share = 0;  ///< How much of the whole work the job may do before a signal in mid-run.
  /// Whether the job is known to read a checkpoint before it works.
  bool readsCheckpoint = false;
  /// It is asked just before a signal in mid-run, and may let the job run to its end.
  std::function<bool(const Trace&)> spares = [](const Trace&) { return false; };
};

/// Returns when the command and its descendants have ended. Throws `Stopped` or
/// `std::system_error`.
Slot runSlot(const DrillConfig& config, const SlotPlan& plan, const StopToken& stop);

}  // namespace fermata::tools
