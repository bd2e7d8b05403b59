// `fermata train`: joins the other ranks, opens the devices, trains, and finds the exit status.
#include <fmt/format.h>
#include <algorithm>
#include <atomic>

#include "base/number.hpp"
#include "cli/printer.hpp"
#include "cli/program.hpp"
#include "fermata/outcome_channel.hpp"
#include "fermata/workers.hpp"
#include "kernels/cuda/cuda_errors.hpp"
#include "trainer/commands/commands.hpp"
#include "trainer/commands/options/option_groups.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/marian/log_header.hpp"
#include "trainer/train/train.hpp"

namespace fermata::trainer {
namespace {

using enum OptionKind;

const OptionGroup kIdleTrainOptions{
    "Without effect",
    {{"sync-sgd", Flag, "", nullptr, "Updates are always synchronous"},
     {"shuffle-in-ram", Flag, "", nullptr, "A shuffle always takes bounded memory"},
     {"tempdir", File, "DIR", nullptr,
      "The prepared corpus lies beside the model, to outlive the node", 'T'}},
    /*idle=*/true};

constexpr const char* kTrainIntroduction =
    R"(Usage: fermata [train] -t SRC TRG -v SRC_VOCAB TRG_VOCAB -m MODEL.npz [OPTION...]
       fermata decode|score|vocab|export|status|rollback|drill|run --help

Trains a Transformer translation model, under Marian's option names. On SIGTERM it saves and exits
with 143, and the same command then carries on, bit for bit.
)";

constexpr const char* kTrainClosing = R"(
An AMOUNT is a number, perhaps with k, M or G, of updates (5000, 2ku) or target labels (1Gt);
--after, --save-freq and --valid-freq also take epochs (10e). A TIME is in seconds, or has ms, s,
min, h or d. A switch takes true or false, and is true when bare.

Exit status:
  0             Training is finished, or its stream has ended
  128 + signal  Stopped early: 143 for SIGTERM or a limit. Run the same command to resume
  74            The state could not be saved; the previous checkpoint stands
  75            The state is saved on this machine, but has not reached the --mirror
  2             Bad options or input; nothing was changed, except by a fetch from the --mirror
  1             Any other failure
)";

/// `saved` is the update that was saved, or nothing if the stop came during start-up.
void logStop(const Settings& settings, const StopToken& stop, std::optional<std::uint64_t> saved,
             const Reporter& reporter) {
  const StopReason reason = stop.reason();
  if (reason.kind == StopReason::Kind::Signal) reporter.info("Training interrupted (via signal).");
  const std::string first = reason.kind == StopReason::Kind::StopFile
                                ? fmt::format("remove '{}' and ", settings.limits.file.string())
                                : "";
  reporter.info(fmt::format(
      "Stopped by {} with {}, in {:.2f} s; {}run the same command {}to resume", reason.name(),
      saved ? fmt::format("update {} saved", *saved) : "nothing new to save",
      secondsIn(stop.timeSinceStop()), first,
      settings.train.startAfresh ? "without --no-reload " : ""));
}

/// A GPU's driver takes seconds to start and can't be interrupted. There is nothing to lose yet, so
/// a stop ends the process. Several ranks should end together, so they give the driver longer.
Devices openOrExit(const Settings& settings, const StopToken& stop, RankGroup& ranks,
                   const Reporter& reporter) {
  const auto status = [&] {
    return ranks.failure() ? ranks.failure()->status : settings.quickStatusOf(stop);
  };
  const auto logExit = [&] {
    ranks.failure() ? reporter.log(LogLevel::Error, ranks.failure()->what)
                    : logStop(settings, stop, {}, reporter);
  };
  const ExitGuard guard(
      stop,
      {ranks.isAlone() ? std::chrono::milliseconds(60) : kGraceOfStartingRanks, status, logExit});
  // The disk would be idle meanwhile.
  WorkerGroup reader(stop);
  if (ranks.leads() && settings.device.kind != DeviceChoice::Kind::Cpu &&
      !settings.train.startAfresh)
    reader.add([&](const StopToken& until) { warmPageCache(settings.train.storeFolder, until); });
  return openDevices(settings.device, settings.threads, ranks.rankInfo(), stop, reporter.log);
}

/// The process's true exit status, once that is known. Until then it is negative.
std::atomic<int> settledStatus = -1;

/// Enforces --grace until the process ends. If the status is settled by then, it exits with that.
void enforceGrace(std::chrono::milliseconds grace, const StopToken& stop,
                  const Reporter& reporter) {
  const auto logExit = [=] {
    if (settledStatus >= 0) return;
    reporter.log(
        LogLevel::Error,
        fmt::format("the stop by {} can't meet --grace {:g} s, and ends after {:.2f} s. The last "
                    "whole checkpoint stands; run the same command to resume",
                    stop.reason().name(), secondsIn(grace), secondsIn(stop.timeSinceStop())));
  };
  const auto status = [] { return settledStatus >= 0 ? settledStatus.load() : kExitSaveFailed; };
  [[maybe_unused]] static const auto* const kNeverDestroyed =
      new ExitGuard(stop, {grace, status, logExit});
}

/// Returns an error's message, with advice where there is any.
std::string explainInTraining(const std::exception& error) {
  if (exitStatusFor(error) == kExitSaveFailed)
    return "the state could not be saved: " + describeError(error);
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return describeError(error) +
           "; try a higher --optimizer-delay, or a smaller --mini-batch or model";
  }
  if (dynamic_cast<const kernels::cuda::Failure*>(&error) != nullptr)
    return describeError(error) + "; nothing more is saved, and the same command resumes";
  return describeError(error);
}

int trainAndReport(const Settings& settings, StopSource& stop, RankGroup& ranks,
                   const Reporter& reporter) {
  if (settings.grace.count() > 0) enforceGrace(settings.grace, stop.token(), reporter);
  if (!ranks.isAlone()) reporter.info(fmt::format("Training on {} ranks", ranks.rankInfo().ranks));
  const NoticeWatcher notices(stop, {.cloud = settings.cloud, .grace = settings.grace},
                              reporter.log);
  TimeLimitPlanner timeLimit(settings.limits.deadline, stop, reporter.log);
  std::optional<StopTriggers> stopFile;
  const auto watchStopFile = [&] {
    if (!stopFile) stopFile.emplace(stop, StopTriggers::Options{.file = settings.limits.file});
  };
  if (!looksFinished(settings.train)) watchStopFile();
  // They may be slow to close, so that comes after the stop is logged, if at all.
  const auto devices = std::make_shared<Devices>();
  const auto keepUntilExit = [&](std::shared_ptr<void> memory) {
    leaveToKernel(std::move(memory));
    leaveToKernel(devices);
  };
  std::optional<std::uint64_t> saved;
  const auto settle = [&](const Outcome& outcome) {
    settledStatus = outcome.exitStatus() == kExitFinished ? 0 : settings.statusOf(stop.token());
  };
  const auto settleWithoutMirror = [] { settledStatus = kExitNotMirrored; };
  try {
    *devices = openOrExit(settings, stop.token(), ranks, reporter);
    const Outcome outcome =
        train(settings.train,
              {stop, *devices, FileSystem::posix(), reporter, timeLimit, ranks, watchStopFile,
               settle, explainInTraining, keepUntilExit, settleWithoutMirror});
    saved = outcome.progress.updates;
    if (outcome.exitStatus() == kExitFinished) {
      settle(outcome);
      reporter.info(outcome.progress.finished
                        ? "Training finished"
                        : fmt::format("No signal came. Update {} is saved, and the same command "
                                      "trains on with more input",
                                      *saved));
      return kExitFinished;
    }
  } catch (const Stopped&) {
    // The stop came during start-up.
    if (ranks.leads()) ranks.throwIfFailed();
  } catch (const std::exception& error) {
    settledStatus = exitStatusFor(error);
    throw;
  }
  settledStatus = settings.statusOf(stop.token());
  if (const int origin = ranks.originOfStop(); origin != 0)
    reporter.info(fmt::format("The stop came from rank {}", origin));
  logStop(settings, stop.token(), saved, reporter);
  return settledStatus;
}

/// A rank with bad options joins too, so that the others learn of its error, and only one error is
/// logged.
void joinToFail(MpiSession& session, const Words& words, const std::string& error) {
  try {
    session.join(
        {.mpi = std::ranges::count(words, "--no-mpi") == 0}, [] { return kExitBadInput; }, error);
  } catch (const std::runtime_error&) {
    // The first error is the one to report.
  }
}

int runTrain(Invocation& invocation) {
  const StopToken& stop = invocation.stop.token();
  Reporter& reporter = invocation.reporter;
  MpiSession session(invocation.stop, reporter);
  SignalPolicy policy;
  std::string text;
  Path store;
  // The scheduler has reported too, but it knows nothing of start-up or --stop-exit-code.
  const auto reported = [&](int status) {
    reportOutcome(store, status);
    return status;
  };
  try {
    const Config config = readOptions(invocation.command, invocation.words);
    if (text = textToPrint(config.options); text.empty()) {
      const Settings settings = makeSettings(config);
      invocation.handlers.obey(policy = settings.signals);
      session.join(settings.ranks, [&] { return settings.quickStatusOf(stop); });
      RankGroup& ranks = session.ranks();
      if (ranks.leads()) store = settings.train.storeFolder;
      reporter = ranks.leads() ? makeReporter(settings.log, stop)
                               : makeFollowerReporter(ranks.rankInfo().rank, stop);
      if (invocation.byAlias)
        logMarianHeader(invocation.words, settings.train.optionsYaml, reporter);
      reporter.info("Fermata " FERMATA_VERSION);
      for (const std::string& remark : settings.remarks) reporter.info(remark);
      return reported(session.leave(trainAndReport(settings, invocation.stop, ranks, reporter)));
    }
  } catch (const std::exception& error) {
    invocation.handlers.obey(policy);  // Signals may still be held, and the log may be a full pipe.
    joinToFail(session, invocation.words, explainInTraining(error));
    return reported(session.leaveAfterError(exitStatusFor(error), explainInTraining(error)));
  }
  invocation.handlers.obey(policy);
  Printer("stdout", stop).print(text);
  return kExitFinished;
}

}  // namespace

Command trainCommand() {
  return {.name = "train",
          .introduction = kTrainIntroduction,
          .closing = kTrainClosing,
          .groups = {kRunOptions, kGeneralOptions, kDeviceOptions, kRankOptions, kStopOptions,
                     kDataOptions, kAnnotationOptions, kSentencePieceOptions, kModelOptions,
                     kTrainingOptions, kScheduleOptions, kSavingOptions, kValidationOptions,
                     kSearchOptions, kIdleTrainOptions},
          .run = runTrain,
          .holdsSignals = true,
          .alias = "marian"};
}

}  // namespace fermata::trainer
