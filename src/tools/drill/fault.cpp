#include "tools/drill/fault.hpp"

#include <fmt/format.h>

namespace fermata::tools {
namespace {

std::pair<const char*, const char*> lessonOf(FaultKind kind) {
  using enum FaultKind;
  switch (kind) {
    case LateStop:
      return {"Prompt",
              "The job checks its stop flag too seldom, or waits for a worker or a queue. Check it "
              "after every step, and in every wait."};
    case IgnoresSigterm:
      return {
          "Prompt",
          "Nothing checks the flag that the handler sets, or a wrapper doesn't pass the signal "
          "on. If the job acts on it only after a delay, drill a run that is longer than that."};
    case Differs:
      return {"Exact",
              "The checkpoint lacks some state: a random generator (also in a data loader's "
              "workers), the position in the data, the optimizer, the schedule or a best score. Or "
              "it was taken in mid-step, or its files are from different steps. If the file only "
              "records its own history, as a database does, leave it out with --ignore."};
    case RerunChanges:
      return {"Exact",
              "A start on a finished folder trains on from an earlier checkpoint, or takes one "
              "step more. Check first whether the run is finished."};
    case NotRepeatable:
      return {"Not repeatable",
              "A seed is not fixed, or an operation is not deterministic. If the file only holds a "
              "time, name the result with --compare, or leave the file out with --ignore."};
    case RestartFails:
      return {"Whole",
              "A checkpoint has its final name before it is complete, or a lock file outlives its "
              "process. Write under a temporary name, and then rename."};
    case RestartHangs:
      return {"Whole",
              "The restart waits for a lock or a port that the last start has left behind."};
    case LostCheckpoint:
      return {
          "Whole",
          "The old checkpoint is overwritten or removed before the new one is complete, and the "
          "restart takes that for a new run. Write under a temporary name, and then rename."};
    case FromScratch:
      return {"Onward",
              "The job doesn't load its checkpoint, looks for it under another name, or doesn't "
              "restore its position from it."};
    case Retrains:
      return {"Onward",
              "The job doesn't load its checkpoint, or removes it at the end and doesn't look for "
              "its result."};
    case StopSavesNothing:
      return {"Onward",
              "The job exits without saving, or the restart doesn't use that save. If it is meant "
              "to rely on periodic saves, give --stop-status signal."};
    case DiesOfSigterm:
      return {
          "Tidy",
          "The job has no handler for SIGTERM, or a script around it neither uses exec nor passes "
          "the signal on. If it is meant to rely on periodic saves, give --stop-status signal."};
    case WrongStatus:
      return {"Tidy",
              "The handler fails, or a launcher such as torchrun or mpirun hides the job's status. "
              "If that status means a stop, give it with --stop-status."};
    case WrongStatusForTree:
      return {"Tidy",
              "The signal has also ended a worker, such as one of a data loader, and the job fails "
              "on that before it has saved. Workers must outlast the signal. A launcher such as "
              "torchrun may also hide the job's status."};
    case FalseSuccess:
      return {"Tidy",
              "The loop ends on the stop flag, and the program goes on as if it had finished. A "
              "scheduler then never restarts it. Exit with 143 after the save."};
    case EndsBeforeSave:
      return {"Tidy",
              "A script around the job doesn't wait for it. In a shell, a trap ends the first "
              "'wait', so wait again, or use exec."};
    case Leftovers:
      return {"Tidy",
              "A worker doesn't notice that its parent has gone, or a script around the job "
              "neither uses exec nor passes the signal on."};
    case Untested: break;
  }
  return {"Not tested", "The run is too short. Give a longer one, or more --signals."};
}

}  // namespace

const char* Fault::promise() const { return lessonOf(kind).first; }

const char* Fault::usualCause() const { return lessonOf(kind).second; }

std::string describeTarget(const SentSignal& signal) {
  return fmt::format("{} to the {}", signal.number == SIGKILL ? "SIGKILL" : "SIGTERM",
                     signal.wholeTree ? "whole tree" : "process");
}

std::string describePhase(const SentSignal& signal) {
  if (!signal.inSave.empty()) return signal.inSave;
  return signal.phase == Phase::Starting ? "while starting"
         : signal.phase == Phase::MidRun ? "in mid-run"
                                         : "while ending";
}

}  // namespace fermata::tools
