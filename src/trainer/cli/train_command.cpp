#include <fmt/format.h>

#include <atomic>
#include <memory>
#include <typeinfo>

#include "fermata/limits.hpp"
#include "kernels/cuda/cuda_errors.hpp"
#include "trainer/cli/tools.hpp"
#include "trainer/ranks/rank_group.hpp"
#include "trainer/train/train.hpp"

namespace fermata::trainer {
namespace {

double secondsSince(const StopToken& stop) {
  return std::chrono::duration<double>(stop.timeSinceStop()).count();
}

/// `saved` is the update, unless the stop came during start-up.
void logStop(const Settings& settings, const StopToken& stop, std::optional<std::uint64_t> saved,
             const Reporter& reporter) {
  const StopReason reason = stop.reason();
  if (reason.kind == StopReason::Kind::Signal) reporter.info("Training interrupted (via signal).");
  const std::string first = reason.kind == StopReason::Kind::StopFile
                                ? fmt::format("remove '{}' and ", settings.limits.file.string())
                                : "";
  reporter.info(fmt::format(
      "Stopped by {} with {}, in {:.2f} s; {}run the same command {}to resume", reason.name(),
      saved ? fmt::format("update {} saved", *saved) : "nothing new to save", secondsSince(stop),
      first, settings.train.startAfresh ? "without --no-reload " : ""));
}

/// A GPU's driver takes seconds to start and can't be interrupted, but there is nothing to lose.
/// Ranks are to end together, so they give it longer.
Devices openOrExit(const Settings& settings, const StopToken& stop, RankGroup* ranks,
                   const Reporter& reporter) {
  const auto failure = [ranks] {
    return ranks != nullptr ? ranks->communicator().failure() : std::nullopt;
  };
  const auto lastWords = [&] {
    failure() ? reporter.log(LogLevel::Error, failure()->what)
              : logStop(settings, stop, {}, reporter);
  };
  const ExitGuard guard(
      stop, {.grace = ranks != nullptr ? kGraceOfStartingRanks : std::chrono::milliseconds(60),
             .status = [&] { return failure() ? failure()->status : settings.quickStatusOf(stop); },
             .lastWords = lastWords});
  return openDevices(settings.device, settings.threads,
                     ranks != nullptr ? ranks->rankInfo() : RankInfo{}, stop, reporter.log);
}

/// Keeps --grace to the very end of the process. Once the true status is known, it exits with that.
class Grace {
 public:
  Grace(std::chrono::milliseconds time, const StopToken& stop, const Reporter& reporter) {
    if (time.count() == 0) return;
    const auto lastWords = [settled = settled_, time, stop, reporter] {
      if (*settled >= 0) return;
      reporter.log(
          LogLevel::Error,
          fmt::format("the stop by {} can't meet --grace {:g} s, and ends after {:.2f} s. The last "
                      "whole checkpoint stands; run the same command to resume",
                      stop.reason().name(), std::chrono::duration<double>(time).count(),
                      secondsSince(stop)));
    };
    const auto status = [settled = settled_] {
      return *settled >= 0 ? settled->load() : kExitSaveFailed;
    };
    [[maybe_unused]] static const auto* const kNeverDestroyed =
        new ExitGuard(stop, {time, status, lastWords});
  }

  int settle(int status) const { return *settled_ = status; }

 private:
  std::shared_ptr<std::atomic<int>> settled_ = std::make_shared<std::atomic<int>>(-1);
};

}  // namespace

std::string explain(const std::exception& error) {
  // The standard library's has only its own name for a message.
  return typeid(error) == typeid(std::bad_alloc) ? "out of memory" : error.what();
}

std::string explainInTraining(const std::exception& error) {
  if (exitStatusFor(error) == kExitSaveFailed)
    return "the state could not be saved: " + explain(error);
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return explain(error) + "; try a higher --optimizer-delay, or a smaller --mini-batch or model";
  }
  if (dynamic_cast<const kernels::cuda::Failure*>(&error) != nullptr)
    return explain(error) + "; nothing more is saved, and the same command resumes";
  return explain(error);
}

int runTraining(const Settings& settings, StopSource& stop, RankGroup* ranks,
                const Reporter& reporter) {
  const Grace grace(settings.grace, stop.token(), reporter);
  if (ranks != nullptr) reporter.info(fmt::format("Training on {} ranks", ranks->rankInfo().ranks));
  Limits limits(settings.limits, stop, reporter);
  if (!looksFinished(settings.train)) limits.watchStopFile();
  Devices devices;  // They may be slow to close, so that comes last.
  std::optional<std::uint64_t> saved;
  const auto settle = [&](const Outcome& outcome) {
    grace.settle(outcome.exitStatus() == kExitFinished ? kExitFinished
                                                       : settings.statusOf(stop.token()));
  };
  try {
    devices = openOrExit(settings, stop.token(), ranks, reporter);
    const Outcome outcome = train(settings.train, {stop, devices, FileSystem::posix(), reporter,
                                                   limits, ranks, settle, explainInTraining});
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
    if (ranks != nullptr && ranks->leads()) ranks->throwIfFailed();
  } catch (const std::exception& error) {
    grace.settle(exitStatusFor(error));
    throw;
  }
  const int status = grace.settle(settings.statusOf(stop.token()));
  if (const int origin = ranks != nullptr ? ranks->communicator().originOfStop() : 0; origin != 0)
    reporter.info(fmt::format("The stop came from rank {}", origin));
  logStop(settings, stop.token(), saved, reporter);
  return status;
}

}  // namespace fermata::trainer
