#include "trainer/train/train.hpp"

#include <fmt/format.h>

#include <optional>
#include <random>
#include <system_error>
#include <utility>

#include "base/paths.hpp"
#include "trainer/data/stream.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/os/subprocess.hpp"
#include "trainer/parallel/step_assignment.hpp"
#include "trainer/ranks/rank_group.hpp"
#include "trainer/state/model_repair.hpp"
#include "trainer/train/disk_space.hpp"
#include "trainer/train/follower.hpp"
#include "trainer/train/fresh_start.hpp"
#include "trainer/train/job.hpp"
#include "trainer/train/last_run.hpp"
#include "trainer/train/no_reload.hpp"
#include "trainer/train/run_validation.hpp"
#include "trainer/train/saved_run.hpp"
#include "trainer/train/training_data.hpp"

namespace fermata::trainer {
namespace {

std::uint64_t drawSeed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint32_t>(1)(entropy);
}

/// A reset may yet undo early stopping, and standard input may bring new text. Either can be told
/// only once the data is known.
bool isFinished(const TrainingState& record, const TrainSettings& settings, bool dataIsKnown) {
  if (!record.progress.finished) return false;
  const bool resets = settings.validation.reset != ValidationConfig::Reset::Nothing;
  return (settings.schedule.endsAt(record.progress) && (dataIsKnown || !settings.endsWithInput)) ||
         (stopsEarly(record.bestScores, settings.validation) && (dataIsKnown || !resets));
}

/// One process's share of a training run.
class Run {
 public:
  Run(const TrainSettings& settings, const Environment& environment)
      : settings_(settings),
        env_(environment),
        reporter_(environment.reporter),
        stop_(environment.stop.token()),
        storeIsNew_(!env_.files.exists(storePath(settings.model))),
        store_(storePath(settings.model), stop_,
               {.fileSystem = &env_.files,
                .log = reporter_.log,
                .derivedFiles = kDerivedFiles,
                .readOnly = settings.readOnly,
                .keepRelative = true}),
        publisher_(environment.files, settings.model, reporter_.log),
        earlier_(readLastRun(env_.files, store_.directory()).value_or(LastRun{})),
        goesBeyond_(earlier_.goesBeyond) {}

  Outcome go() {
    try {
      return heedingTrouble();
    } catch (const Stopped&) {
      if (started_ || !finishedBefore_) note(fmt::format("stopped by {}", stop_.reason().name()));
      throw;
    } catch (const InputError& error) {
      if (started_) note(fmt::format("failed: {}", error.what()));
      dropUnusedStore();
      // Status 2 promises that nothing was changed.
      if (hasChangedFiles_) throw std::runtime_error(error.what());
      throw;
    } catch (const std::exception& error) {
      note(fmt::format("failed: {}", error.what()));
      throw;
    }
  }

 private:
  void note(const std::string& ending) const {
    if (settings_.readOnly) return;
    const auto measured = env_.limits.saveTime();
    writeLastRun(env_.files, store_.directory(), ending,
                 measured.count() > 0 ? measured : earlier_.saveTime, goesBeyond_);
  }

  void noteStart() {
    if (!std::exchange(started_, true)) note("");
  }

  /// Bad input leaves nothing behind.
  void dropUnusedStore() const {
    if (!storeIsNew_ || settings_.readOnly) return;
    try {
      std::vector<std::string> names = env_.files.list(store_.directory());
      if (std::any_of(names.begin(), names.end(), [](const auto& name) {
            return name != CheckpointStore::kLockName && name != kLastRunFile;
          })) {
        return;
      }
      for (const std::string& name : names) env_.files.remove(store_.directory() / name);
      env_.files.remove(store_.directory());
    } catch (const std::system_error&) {
      // An empty store does no harm.
    }
  }

  /// Another rank's failure comes as a stop.
  Outcome heedingTrouble() {
    try {
      return startAndTrain();
    } catch (const Stopped&) {
      if (env_.ranks != nullptr) env_.ranks->throwIfFailed();
      throw;
    }
  }

  Outcome startAndTrain() {
    const std::optional<SavedRun> saved = findSavedRun();
    finishedBefore_ = saved && saved->record().progress.finished;
    const std::vector<TextPair> validationText = readValidationText(settings_.validation, stop_);
    if (!saved) {
      requireMeansToTrain("");
      if (!settings_.pretrainedModel.empty()) requireReadableFile(settings_.pretrainedModel);
      buildMissingVocabularies(settings_.vocabularies, settings_.corpus.files,
                               settings_.vocabularyRecipe, stop_, reporter_);
    }
    const Vocabularies vocabularies(settings_.vocabularies, stop_);
    const ModelConfig architecture = withSizes(settings_.architecture, vocabularies);
    if (saved) {
      saved->requireSameModel(architecture, vocabularies);
      if (saved->generation()) recovery_ = publisher_.check(store_, *saved->generation(), stop_);
      saved->logChangesOfOptions();
      if (isFinished(saved->record(), settings_, /*dataIsKnown=*/settings_.readOnly)) {
        recover(*saved, architecture);
        return finished(saved->record());
      }
      requireMeansToTrain(saved->record().device);
    }

    const Validator validator(settings_.validation, validationText, vocabularies, architecture,
                              reporter_, stop_);
    ReplicaGroup replicas(env_, architecture, settings_);
    Replica& replica = replicas.replica();
    const kernels::Type widestPrecision = sendHandshake(env_, settings_, replica.model);
    TrainingState record = recordToStartFrom(saved, vocabularies);
    record.device = env_.describeDevices(replica.model.precision());
    if (saved) {
      saved->load(replica);
    } else {
      startAfresh(replica, record, settings_, env_);
    }
    TrainingData data(settings_, env_, vocabularies, architecture, widestPrecision, record);
    if (!finishedBefore_) noteStart();
    if (!record.progress.finished) env_.limits.watchStopFile();  // New input may have undone that.
    foreseeSaves(replica.optimizer);
    data.open(record);
    resetBestScores(record, settings_.validation, validator.checksum(), reporter_);
    const bool tensorsAreSaved = saved && saved->holdsTensorsOf(replica);
    if (saved) recover(*saved, architecture);
    if (isFinished(record, settings_, /*dataIsKnown=*/true)) return finished(record);

    env_.limits.watchStopFile();
    if (finishedBefore_) goesBeyond_ = record.progress.updates;
    if (!saved) noteFreshStart(store_, settings_);
    const FileChecksums replaced = saved ? saved->takenOver() : publisher_.takeOver(store_, stop_);
    replicas.broadcastState();
    TranslationJob job({settings_, env_, replicas, validator, publisher_, data.pairs()}, record,
                       replaced, tensorsAreSaved);

    reporter_.info(fmt::format("Using seed {}", record.seed));
    return schedule(job, data.source(record.seed),
                    saved ? std::optional(record.progress) : std::nullopt);
  }

  /// What a finished run can do without.
  void requireMeansToTrain(const std::string& lastDevice) const {
    if (env_.devices.missingGpu) env_.devices.missingGpu->refuseCpuFallback(lastDevice);
    if (settings_.readOnly) {
      throw SaveError(fmt::format("'{}' or its folder is read-only", store_.directory().string()));
    }
  }

  /// Makes the published files the checkpoint's again. It comes after the checks of the input.
  void recover(const SavedRun& saved, const ModelConfig& architecture) {
    if (!recovery_.needed) return;
    if (settings_.readOnly) {
      return reporter_.warn(
          fmt::format("The files of '{}' are not all as in '{}', and their folder is read-only",
                      settings_.model.string(), saved.generation()->directory.string()));
    }
    hasChangedFiles_ = true;
    store_.prune(stop_);  // A full disk may be what cut the last attempt short.
    if (!saved.lacksModel()) return publisher_.recover(recovery_, *saved.generation(), stop_);
    reporter_.warn(fmt::format("'{}' is damaged, and is written again from the optimizer's state",
                               saved.generation()->path(kModelFile).string()));
    publisher_.announceSave();
    publisher_.recover(recovery_,
                       rebuildModelFile(store_, *saved.generation(), architecture, stop_), stop_);
  }

  void foreseeSaves(const Optimizer& optimizer) {
    warnOfLackOfRoom(store_, optimizer, reporter_);
    env_.limits.expectSave(checkpointBytes(optimizer), earlier_.saveTime);
  }

  std::optional<SavedRun> findSavedRun() {
    if (settings_.startAfresh) {
      // Schedulers requeue finished jobs too. And an input is never overwritten.
      if (refuseToDiscardOwnRun(store_, settings_) ||
          resolved(settings_.pretrainedModel) == resolved(settings_.model))
        publisher_.keepPresentModel();
      if (env_.files.exists(settings_.model)) {
        reporter_.warn(fmt::format(
            "--no-reload starts afresh, and the first save replaces '{}'. Leave it out to resume",
            settings_.model.string()));
      }
      return std::nullopt;
    }
    std::optional<SavedRun> saved = SavedRun::find(store_, publisher_, settings_, env_);
    if (!saved) publisher_.requireFreeNames(stop_);
    return saved;
  }

  TrainingState recordToStartFrom(const std::optional<SavedRun>& saved,
                                  const Vocabularies& vocabularies) const {
    TrainingState record = saved ? saved->record() : TrainingState{};
    if (!saved || record.fromMarian) {
      record.seed = settings_.seed != 0 ? settings_.seed : drawSeed();
      record.vocabularyChecksums = vocabularies.checksums();
      record.marianNormGradient = record.fromMarian;
    }
    record.marianNormGradient = settings_.marianNormGradient.value_or(record.marianNormGradient);
    if (record.marianNormGradient) {
      reporter_.info(
          "Layer norm has Marian's approximate gradient; --layer-norm-gradient exact changes that");
    }
    return record;
  }

  std::string describeFinish(const Progress& progress) const {
    if (settings_.endsWithInput && settings_.schedule.endsAt(progress))
      return "reached the end of its input";
    if (settings_.schedule.endsAt(progress)) return "reached the end that --after sets";
    return fmt::format("stopped early, after {} validations without a new best",
                       settings_.validation.patience);
  }

  Outcome finished(const TrainingState& record) {
    store_.prune(stop_);
    if (std::exchange(goesBeyond_, std::nullopt)) note(describeFinish(record.progress));
    dropUnusedStore();
    reporter_.info(fmt::format(
        "The run ended at update {}; {} to go on", record.progress.updates,
        settings_.schedule.endsAt(record.progress) ? "raise --after" : "raise --early-stopping"));
    return {record.progress};
  }

  Outcome schedule(TranslationJob& job, BatchSource<Batch> source,
                   const std::optional<Progress>& resumed) {
    noteStart();
    reporter_.info("Training started");
    const auto start = std::chrono::steady_clock::now();
    Outcome outcome;
    try {
      const PrefetchOptions prefetch{.threads = settings_.corpus.threads};
      outcome = resumed ? scheduler(env_.ranks).run(job, std::move(source), resumed, prefetch)
                        : scheduler(env_.ranks).runAfresh(job, std::move(source), prefetch);
      if (outcome.progress.finished) {
        using Seconds = std::chrono::duration<double>;
        const Seconds all = std::chrono::steady_clock::now() - start;
        reporter_.info(fmt::format("[data] Training waited for batches {:.3f}% of the time",
                                   100 * Seconds(outcome.waitedForData) / all));
      }
    } catch (const StreamEnded& end) {
      outcome = afterStream(end, job);
    } catch (const Halted& halt) {
      throwIfFailed(job.lastSaved());
      throw halted(halt, job.lastSaved());
    } catch (const InputError&) {
      hasChangedFiles_ = hasChangedFiles_ || job.hasWritten();
      throw;
    } catch (const PeerFailed&) {
      throwIfFailed(job.lastSaved());
      throw;
    }
    if (!outcome.progress.finished) throwIfFailed(outcome.progress);
    env_.onOutcome(outcome);
    if (outcome.progress.finished) {
      goesBeyond_.reset();
      if (job.isDone()) reporter_.info("The run " + describeFinish(outcome.progress));
      note(describeFinish(outcome.progress));
    } else {
      note(stop_.stopRequested() ? "stopped by " + outcome.reason.name() : "its input ended");
    }
    return outcome;
  }

  static Halted halted(const Halted& cause, const Progress& saved) {
    return Halted(fmt::format("{}. Update {} is saved", cause.what(), saved.updates));
  }

  void throwIfFailed(const Progress& saved) const {
    const std::optional<RankFailure> failure =
        env_.ranks != nullptr ? env_.ranks->communicator().failure() : std::nullopt;
    if (failure) throw halted(Halted(failure->what), saved);
  }

  /// The preemption that killed the stream's writer must not pass for the end of training.
  Outcome afterStream(const StreamEnded& end, TranslationJob& job) {
    Progress saved = job.lastSaved();
    saved.finished = false;
    if (end.how == StreamEnded::How::BadLine) throw halted(end, saved);
    reporter_.info(
        fmt::format("The input has ended; waiting {} s for a signal", kPreemptionLag.count()));
    try {
      awaitPreemption(stop_);
    } catch (const Stopped&) {
      return {saved, stop_.reason()};
    }
    if (end.how == StreamEnded::How::CutShort) throw halted(end, saved);
    if (saved.updates == 0) {
      reporter_.warn("The input had no pair to train on, so the model is untrained");
      return {saved};
    }
    if (settings_.schedule.validateEvery.count == 0) return {saved};
    try {
      const Outcome outcome = saved.validated ? Outcome{saved} : validateAtEnd(end, job, saved);
      if (outcome.exitStatus() == kExitFinished)
        requireScriptToHaveScored(job.bestScores(), settings_.validation);
      return outcome;
    } catch (const Halted& halt) {
      throw halted(halt, saved);
    }
  }

  /// What comes next in a pipeline may need a best model.
  Outcome validateAtEnd(const StreamEnded& end, TranslationJob& job, Progress saved) {
    saved.validationDue = true;
    const auto nothingMore = [&](auto, auto, const StopToken&) -> std::optional<Window<Batch>> {
      throw StreamEnded(end);
    };
    try {
      return scheduler(nullptr).run(job, nothingMore, saved);
    } catch (const StreamEnded&) {
      return {job.lastSaved()};
    }
  }

  Scheduler scheduler(Peers* peers) {
    if (peers != nullptr) return {settings_.schedule, &store_, *peers, env_.stop, reporter_.log};
    return {settings_.schedule, store_, env_.stop, reporter_.log};
  }

  const TrainSettings& settings_;
  const Environment& env_;
  const Reporter& reporter_;
  const StopToken& stop_;
  bool storeIsNew_;
  CheckpointStore store_;
  Publisher publisher_;
  Publisher::Recovery recovery_;
  LastRun earlier_;
  std::optional<std::uint64_t> goesBeyond_;
  bool hasChangedFiles_ = false;
  bool finishedBefore_ = false;
  bool started_ = false;
};

}  // namespace

ModelConfig withSizes(ModelConfig config, const Vocabularies& vocabularies) {
  config.sourceVocabulary = vocabularies[0].size();
  config.targetVocabulary = vocabularies[1].size();
  if (config.sharesEmbeddings() && config.sourceVocabulary != config.targetVocabulary) {
    throw InputError(fmt::format("--tied-embeddings-{} needs --vocabs of one size, not {} and {}",
                                 config.tieAll ? "all" : "src", config.sourceVocabulary,
                                 config.targetVocabulary));
  }
  return config;
}

bool looksFinished(const TrainSettings& settings) {
  try {
    const Path file = publishedPath(settings.model, kProgressFile);
    return !settings.startAfresh &&
           isFinished(readProgressFile(FileSystem::posix(), file), settings, /*dataIsKnown=*/true);
  } catch (const std::runtime_error&) {
    return false;
  }
}

Outcome train(const TrainSettings& settings, const Environment& environment) {
  if (environment.ranks != nullptr && !environment.ranks->leads())
    return follow(settings, environment);
  return Run(settings, environment).go();
}

}  // namespace fermata::trainer
