#include "trainer/train/training_loop.hpp"

#include <fmt/format.h>

#include "trainer/data/stream.hpp"
#include "trainer/train/run_validation.hpp"
#include "workers/subprocess.hpp"

namespace fermata::trainer {
namespace {

Halted haltedAt(const Progress& saved, const std::string& cause) {
  return Halted(fmt::format("{}. Update {} is saved", cause, saved.updates));
}

/// Another rank's failure reaches the scheduler as a stop, but it must end the run as an error.
void throwIfRankFailed(RankGroup& ranks, const Progress& saved) {
  if (const std::optional<RankFailure> failure = ranks.failure())
    throw haltedAt(saved, failure->what);
}

/// A preemption that has killed the stream's writer must not be mistaken for the end of training.
Outcome endOfStream(const StreamEnded& end, const RunFiles& run, TranslationJob& job,
                    Scheduler& scheduler) {
  const StopToken& stop = run.env.stop.token();
  Progress saved = job.lastSaved();
  saved.finished = false;
  if (end.how == StreamEnded::How::BadLine) throw haltedAt(saved, end.what());
  run.env.reporter.info(
      fmt::format("The input has ended; waiting {} s for a signal", kPreemptionLag.count()));
  if (!stop.sleepFor(kPreemptionLag)) return {saved, stop.reason()};
  if (end.how == StreamEnded::How::CutShort) throw haltedAt(saved, end.what());
  if (saved.updates == 0)
    run.env.reporter.warn("The input had no pair to train on, so the model is untrained");
  if (saved.updates == 0 || run.settings.schedule.validateEvery.count == 0) return {saved};

  try {
    // What comes next in a pipeline may need a best model.
    const Outcome outcome = saved.validated ? Outcome{saved} : scheduler.validate(job, saved);
    if (outcome.exitStatus() == kExitFinished)
      requireScriptToHaveScored(job.bestScores(), run.settings.validation);
    return outcome;
  } catch (const Halted& halt) {
    throw haltedAt(saved, halt.what());
  }
}

Outcome runScheduler(RunFiles& run, TranslationJob& job, BatchSource<Batch> source,
                     const std::optional<Progress>& resumed) {
  const Environment& env = run.env;
  Scheduler scheduler(run.settings.schedule, &run.store, env.ranks, env.stop, env.reporter.log);
  const PrefetchOptions prefetch{.threads = run.settings.corpus.threads};
  const auto start = std::chrono::steady_clock::now();
  try {
    const Outcome outcome = resumed ? scheduler.run(job, std::move(source), resumed, prefetch)
                                    : scheduler.runAfresh(job, std::move(source), prefetch);
    const std::chrono::duration<double> all = std::chrono::steady_clock::now() - start;
    if (outcome.progress.finished)
      env.reporter.info(fmt::format("[data] Training waited for batches {:.3f}% of the time",
                                    100 * (outcome.waitedForData / all)));
    return outcome;
  } catch (const StreamEnded& end) {
    return endOfStream(end, run, job, scheduler);
  } catch (const Halted& halt) {
    throwIfRankFailed(env.ranks, job.lastSaved());
    throw haltedAt(job.lastSaved(), halt.what());
  } catch (const InputError&) {
    run.hasChanged = run.hasChanged || job.hasWritten();
    throw;
  } catch (const PeerFailed&) {
    throwIfRankFailed(env.ranks, job.lastSaved());
    throw;
  }
}

}  // namespace

std::string describeFinish(const Progress& progress, const TrainSettings& settings) {
  if (settings.endsWithInput && settings.schedule.endsAt(progress))
    return "reached the end of its input";
  if (settings.schedule.endsAt(progress)) return "reached the end that --after sets";
  return fmt::format("stopped early, after {} validations without a new best",
                     settings.validation.patience);
}

Outcome runTrainingLoop(RunFiles& run, TranslationJob& job, BatchSource<Batch> source,
                        const std::optional<Progress>& resumed) {
  const Environment& env = run.env;
  run.recorder.recordStart();
  env.reporter.info("Training started");
  const Outcome outcome = runScheduler(run, job, std::move(source), resumed);
  if (!outcome.progress.finished) throwIfRankFailed(env.ranks, outcome.progress);
  run.awaitMirror();  // The scheduler hasn't waited for it if a stream has ended.
  env.onOutcome(outcome);

  if (outcome.progress.finished) {
    const std::string how = describeFinish(outcome.progress, run.settings);
    if (job.isDone()) env.reporter.info("The run " + how);
    run.recorder.setGoesBeyond(std::nullopt);
    run.recorder.recordEnd(how);
  } else {
    run.recorder.recordEnd(outcome.reason == StopReason{} ? kEndOfInput
                                                          : "stopped by " + outcome.reason.name());
  }
  return outcome;
}

}  // namespace fermata::trainer
