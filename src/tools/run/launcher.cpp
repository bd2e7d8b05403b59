#include "tools/run/launcher.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <set>

#include "base/number.hpp"
#include "fermata/outcome_channel.hpp"
#include "fermata/workers.hpp"
#include "stop/outcome_message.hpp"
#include "tools/run/outcome_listener.hpp"
#include "tools/run/save_signal.hpp"
#include "tools/run/signal_relay.hpp"
#include "workers/cpu_mask.hpp"

namespace fermata::tools {
namespace {

std::string describeLease(const Resources& lease) {
  const auto listOf = [](const char* kind, const auto& units) {
    return fmt::format("{}{} {}", kind, units.size() == 1 ? "" : "s", fmt::join(units, ","));
  };
  return listOf("CPU", lease.cpus) +
         (lease.gpus.empty() ? "" : " and " + listOf("GPU", lease.gpus));
}

std::string messageIn(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& thrown) {
    return thrown.what();
  }
}

/// torchrun kills its ranks 30 s after a signal, unless this variable gives them longer.
void lengthenTorchrunsGrace(ChildProcess& child, std::chrono::milliseconds grace) {
  constexpr const char* kTorchrunGrace = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT";
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(grace).count();
  if (seconds > 30 && std::getenv(kTorchrunGrace) == nullptr)
    child.environment[kTorchrunGrace] = std::to_string(seconds);
}

class Launcher {
 public:
  Launcher(const LaunchConfig& config, StopSource& stop, const Reporter& reporter)
      : config_(config), reporter_(reporter), stop_(stop), pool_(config.capacity, stop_.token()) {
    for (const WorkerPlan& plan : config.workers) workers_.push_back({pool_.request(plan.bundle)});
  }

  int run() {
    while (pollWorkers()) {
      // A worker's end is known a moment after its SIGCHLD.
      for (auto signal = relay_.next(std::chrono::milliseconds(20)); signal;
           signal = relay_.next({}))
        handleSignal(*signal);
      if (stop_.takeSaveRequest()) requestSaves();
    }
    if (anyReported_) reportOutcome({}, status());  // To a launcher above this one.
    return status();
  }

 private:
  struct Worker {
    Lease lease;
    std::optional<WorkerGroup::Id> id;
    std::unique_ptr<OutcomeListener> listener;
    bool ended = false;
  };

  /// Collects the workers that have ended, and starts those whose lease is granted. Returns whether
  /// any worker is still running or waiting.
  bool pollWorkers() {
    for (std::size_t number = 0; number < workers_.size(); ++number) {
      Worker& worker = workers_[number];
      if (!worker.id || worker.ended) continue;
      const std::optional<WorkerResult> result = group_.waitFor(*worker.id, {});
      worker.listener->receive();
      if (result) end(number, *result);
    }
    for (std::size_t number = 0; number < workers_.size(); ++number) {
      const Worker& worker = workers_[number];
      if (worker.id || worker.ended) continue;
      if (startsNoMore_ || stop_.token().stopRequested()) {
        end(number, {.cancelled = true});
      } else if (const std::optional<Resources> lease = worker.lease.held()) {
        start(number, *lease);
      }
    }
    return !std::ranges::all_of(workers_, &Worker::ended);
  }

  void start(std::size_t number, const Resources& lease) {
    const WorkerPlan& plan = config_.workers[number];
    // A worker is in the background, where reading a terminal would suspend it.
    ChildProcess child{.body = plan.command,
                       .log = plan.output,
                       .sharesInput = workers_.size() == 1 && ::isatty(STDIN_FILENO) == 0,
                       .sharesOutput = true,
                       .cpus = lease.cpus,
                       .environment = {{"FERMATA_WORKER", std::to_string(number)},
                                       {"FERMATA_WORKERS", std::to_string(workers_.size())}}};
    if (plan.limitsGpus)
      child.environment["CUDA_VISIBLE_DEVICES"] = fmt::to_string(fmt::join(lease.gpus, ","));
    workers_[number].listener = std::make_unique<OutcomeListener>();
    child.environment[detail::kOutcomeVariable] = workers_[number].listener->address();
    // A notice may give the workers up to a quarter of an hour.
    const std::chrono::minutes notice(config_.cloud == Cloud::None ? 0 : 16);
    lengthenTorchrunsGrace(child, std::max<std::chrono::milliseconds>(config_.grace, notice));
    reporter_.info(fmt::format("Worker {} starts on {}", number, describeLease(lease)));
    workers_[number].id = group_.add(std::move(child));
  }

  void handleSignal(int signal) {
    if (signal == SIGCHLD) {
      // The first process of a container inherits every orphan there, not only its workers'.
      while (::waitpid(-1, nullptr, WNOHANG) > 0) {
      }
      return;
    }
    // The group itself passes on the signal that has stopped it.
    if (const StopReason reason = stop_.token().reason();
        passedOn_.insert(signal).second && signal == reason.signal) {
      return reporter_.info(fmt::format("Stopping the workers by {}; they have {:g} s",
                                        reason.name(), secondsIn(config_.grace)));
    }
    if (signal == SIGUSR1) return requestSaves();
    if (config_.stopSignal != 0 && signal != SIGUSR2) signal = config_.stopSignal;
    for (const Worker& worker : workers_) {
      if (worker.id && !worker.ended) group_.signal(*worker.id, signal, /*wholeTree=*/true);
    }
  }

  void requestSaves() const {
    const std::size_t reached = passOnSaveSignal();
    if (reached == 0) return reporter_.warn("No process handles SIGUSR1, so none was sent it");
    reporter_.info(
        fmt::format("Passed SIGUSR1 on to {} process{}", reached, reached == 1 ? "" : "es"));
  }

  bool obeysStopSignal(int status) const {
    return config_.stopSignal != 0 && status == 128 + config_.stopSignal &&
           stop_.token().stopRequested();
  }

  /// Few programs save on SIGQUIT, so a death by that signal counts as a failure.
  bool meansStopped(int status) const {
    const int signal = status - 128;
    return status == kExitStopped || status == config_.stopStatus || obeysStopSignal(status) ||
           (signal > 0 && signal != SIGQUIT &&
            (passedOn_.contains(signal) || signal == stop_.token().reason().signal));
  }

  /// Returns the status of the training in a worker's tree, if it should replace the worker's own.
  std::optional<int> statusOfTraining(const ReportedOutcome& run, const WorkerResult& result,
                                      int own) const {
    if (run.status == kExitFinished) return std::nullopt;  // A script may have gone on from there.
    // A wrapper's failure after a stop is the stop's doing. The trainer's own failure is not.
    const bool isTrainer = run.process == result.process;
    const bool failedByItself = own != 0 && !meansStopped(own) && !result.outlastedGrace &&
                                (isTrainer || (!run.status && !stop_.token().stopRequested()));
    const int status = run.status.value_or(kExitSaveFailed);
    return failedByItself || status == own ? std::nullopt : std::optional(status);
  }

  void end(std::size_t number, WorkerResult result) {
    workers_[number].ended = true;
    workers_[number].lease.cancel();
    const std::unique_ptr<OutcomeListener> listener = std::move(workers_[number].listener);
    if (result.cancelled) {
      leftUnstarted_ = true;
      return reporter_.info(fmt::format("Worker {} was never started", number));
    }
    if (!result.leftovers.empty() && !stop_.token().stopRequested() &&
        !passedOn_.contains(result.signal)) {
      reporter_.warn(fmt::format("Worker {} left these behind, which were ended: {}", number,
                                 fmt::join(result.leftovers, ", ")));
    }
    // A shell may have died of the signal long before its child was killed in mid-save.
    if (result.outlastedGrace && stop_.token().stopRequested()) {
      result.ended = std::chrono::steady_clock::now();
      result.signal = SIGKILL;
    }
    int status = result.error         ? kExitFailure
                 : result.signal != 0 ? 128 + result.signal
                                      : result.status;
    std::string ending = result.ending();
    if (const auto run = listener->worst([this](int one) { return meansStopped(one); })) {
      anyReported_ = true;
      if (const std::optional<int> training = statusOfTraining(*run, result, status)) {
        status = *training;
        ending += run->status ? fmt::format(", and its training ended with {}", status)
                              : " before its training was saved";
      }
    }
    record(number, status, result, ending);
  }

  void record(std::size_t number, int status, const WorkerResult& result,
              const std::string& ending) {
    if (status == 0 || meansStopped(status)) {
      reporter_.info(fmt::format("Worker {} {}", number, ending));
      if (status == 0) return;
      stopStatus_ = stopStatus_.value_or(
          obeysStopSignal(status) ? stop_.token().reason().exitStatus() : status);
      // If the worker stopped for a signal that was passed on, that signal was a scheduler's
      // notice.
      startsNoMore_ =
          startsNoMore_ || passedOn_.contains(SIGUSR2) || passedOn_.contains(status - 128);
      return;
    }
    if (!failure_ || result.ended < failedAt_) {
      failure_ = status;
      failedAt_ = result.ended;
    }
    if (config_.failFast) stop_.requestStop();
    reporter_.log(LogLevel::Error,
                  fmt::format("worker {} {}{}", number, ending, causeOf(number, result)));
  }

  std::string causeOf(std::size_t number, const WorkerResult& result) const {
    if (result.error) return ": " + messageIn(result.error);
    if (result.outlastedGrace && result.signal == SIGKILL)
      return stop_.token().deadline() ? ", since the notice's time had run out"
                                      : ", since --grace had run out";
    const std::string& program = config_.workers[number].command[0];
    if (result.status == 126) return fmt::format(", as if '{}' can't be run", program);
    if (result.status == 127) return fmt::format(", as if there is no program '{}'", program);
    const Path& output = config_.workers[number].output;
    return output.empty() ? "" : fmt::format("; see '{}'", output.string());
  }

  int status() const {
    if (failure_) return *failure_;
    if (!stopStatus_ && !leftUnstarted_) return kExitFinished;
    return config_.stopStatus.value_or(stopStatus_.value_or(stop_.token().reason().exitStatus()));
  }

  const LaunchConfig& config_;
  const Reporter& reporter_;
  StopSource& stop_;
  SignalRelay relay_{stop_, {SIGTERM, SIGINT, SIGHUP, SIGQUIT}, {SIGUSR1, SIGUSR2, SIGCHLD}};
  ResourcePool pool_;
  std::vector<Worker> workers_;
  WorkerGroup group_{
      stop_.token(),
      {.grace = config_.grace, .stopSignal = config_.stopSignal, .waitsForDeadline = true}};
  NoticeWatcher notices_{stop_, {.cloud = config_.cloud, .grace = config_.grace}, reporter_.log};

  std::set<int> passedOn_;
  bool startsNoMore_ = false;
  bool leftUnstarted_ = false;
  bool anyReported_ = false;
  std::optional<int> stopStatus_;
  std::optional<int> failure_;
  std::chrono::steady_clock::time_point failedAt_;
};

}  // namespace

bool mayUseCpu(int cpu) {
  // The only way to find out is to try, so a temporary thread tries.
  return std::async(std::launch::async, [cpu] { return detail::CpuMask({cpu}).apply(); }).get();
}

int launch(const LaunchConfig& config, StopSource& stop, const Reporter& reporter) {
  return Launcher(config, stop, reporter).run();
}

}  // namespace fermata::tools
