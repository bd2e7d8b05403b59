#include "trainer/train/train.hpp"

#include <fmt/format.h>
#include <random>

#include "trainer/marian/file_names.hpp"
#include "trainer/marian/tensor_files.hpp"
#include "trainer/parallel/leader_messages.hpp"
#include "trainer/train/fine_tuning.hpp"
#include "trainer/train/follower.hpp"
#include "trainer/train/fresh_start.hpp"
#include "trainer/train/run_validation.hpp"
#include "trainer/train/training_data.hpp"
#include "trainer/train/training_loop.hpp"

namespace fermata::trainer {
namespace {

std::uint64_t drawSeed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint32_t>(1)(entropy);
}

/// A reset may still undo early stopping, and standard input may bring new text. Both can be
/// decided only once the data is known.
bool isFinished(const TrainingState& state, const TrainSettings& settings, bool dataIsKnown) {
  if (!state.progress.finished) return false;
  const bool resets = settings.validation.reset != ValidationConfig::Reset::Nothing;
  return (settings.schedule.endsAt(state.progress) && (dataIsKnown || !settings.endsWithInput)) ||
         (stopsEarly(state.bestScores, settings.validation) && (dataIsKnown || !resets));
}

/// A run that is already finished needs neither a GPU nor a folder that it can write.
void requireMeansToTrain(const RunFiles& run, const std::string& lastDevice) {
  if (run.env.devices.missingGpu) run.env.devices.missingGpu->refuseCpuFallback(lastDevice);
  if (run.settings.readOnly)
    throw SaveError(fmt::format("'{}' or its folder is read-only", run.store.directory().string()));
}

TrainingState stateToStartFrom(const std::optional<SavedRun>& saved,
                               const Vocabularies& vocabularies, const TrainSettings& settings,
                               const Reporter& reporter) {
  TrainingState state = saved ? saved->state() : TrainingState{};
  if (!saved || state.fromMarian) {
    state.seed = settings.seed != 0 ? settings.seed : drawSeed();
    state.vocabularyChecksums = vocabularies.checksums();
    state.marianNormGradient = state.fromMarian;
  }
  state.marianNormGradient = settings.marianNormGradient.value_or(state.marianNormGradient);
  if (state.marianNormGradient) {
    reporter.info(
        "Layer norm has Marian's approximate gradient; --layer-norm-gradient exact changes that");
  }
  return state;
}

/// Warns now of what will make a save fail later, and plans for the time that a save takes.
void planSaves(RunFiles& run, const Optimizer& optimizer) {
  const std::uint64_t modelBytes = optimizer.parameters.size() * sizeof(float);
  const std::uint64_t arrays = 1 + (optimizer.config.adam ? 2 : 0) + (optimizer.smooths() ? 1 : 0) +
                               (optimizer.quantizer ? 1 : 0);
  const std::uint64_t optimizerBytes = modelBytes * arrays;
  run.store.warnOfLackOfSpace(modelBytes + optimizerBytes, optimizerBytes);
  run.env.timeLimit.expectSave(modelBytes + optimizerBytes, run.recorder.earlier().saveTime,
                               run.mirror.has_value());
}

void logWhatIsNotMirrored(const RunFiles& run, const std::optional<SavedRun>& saved) {
  const Reporter& reporter = run.env.reporter;
  if (run.mirror && !run.settings.overwrite) {
    reporter.info("Numbered models are not mirrored, but the checkpoints of --keep-every are");
  } else if (!run.mirror && saved && saved->generation() &&
             !saved->generation()->origin.run.empty()) {
    reporter.warn("The run has had a mirror, but without --mirror nothing is copied there");
  }
}

Outcome foundFinished(RunFiles& run, const Progress& progress) {
  run.store.prune(run.env.stop.token());
  run.awaitMirror();
  if (run.recorder.earlier().goesBeyond) {
    run.recorder.setGoesBeyond(std::nullopt);
    run.recorder.recordEnd(describeFinish(progress, run.settings));
  }
  run.dropUnusedStore();
  run.env.reporter.info(
      fmt::format("The run ended at update {}; raise {} to go on", progress.updates,
                  run.settings.schedule.endsAt(progress) ? "--after" : "--early-stopping"));
  return {progress};
}

/// All that the leader reads and loads before it changes any file.
struct Start {
  /// Does the cheap checks first.
  Start(RunFiles& run, std::optional<SavedRun> found) : saved(std::move(found)) {
    const TrainSettings& settings = run.settings;
    const Environment& env = run.env;
    const StopToken& stop = env.stop.token();
    validationText = readValidationText(settings.validation, stop);
    if (!saved) {
      requireMeansToTrain(run, "");
      if (!run.initialWeights.empty()) requireFilesToFineTune(run.initialWeights, settings);
      buildMissingVocabularies(settings.vocabularies, settings.corpus.files,
                               settings.vocabularyRecipe, stop, env.reporter);
    }
    vocabularies.emplace(settings.vocabularies, stop);
    if (!saved && !run.initialWeights.empty()) {
      NpzReader weights(env.files, run.initialWeights, stop);
      requireVocabulariesOf(weights, run.initialWeights, *vocabularies);
    }
    architecture = withSizes(settings.architecture, *vocabularies);
    if (saved) {
      saved->requireSameModel(architecture, *vocabularies);
      if (saved->generation())
        recovery = run.publisher.check(run.store, *saved->generation(), stop);
      saved->logChangesOfOptions();
      if (isFinished(saved->state(), settings, /*dataIsKnown=*/settings.readOnly)) return;
      requireMeansToTrain(run, saved->state().device);
    }
    validator.emplace(settings.validation, validationText, *vocabularies, architecture,
                      env.reporter, stop);
    replicas.emplace(env.devices, env.ranks, env.stop,
                     Replica::Config{architecture, settings.regularisation, settings.optimizer},
                     env.reporter.log);
    if (saved) saved->load(replicas->replica());
  }

  std::optional<SavedRun> saved;
  std::vector<TextPair> validationText;
  std::optional<Vocabularies> vocabularies;
  ModelConfig architecture;
  Publisher::Recovery recovery;
  // These two are empty if the saved run is finished.
  std::optional<Validator> validator;
  std::optional<ReplicaGroup> replicas;
};

/// The leader's start-up. It checks all input before it changes any file.
Outcome startAndTrain(RunFiles& run, const TrainSettings& settings, const Environment& env) try {
  const StopToken& stop = env.stop.token();
  std::shared_ptr<Start> start;
  run.findSavedRun([&](std::optional<SavedRun> found) {
    start.reset();  // The device may have no room for two models.
    start = std::make_shared<Start>(run, std::move(found));
  });
  const std::optional<SavedRun>& saved = start->saved;
  const Vocabularies& vocabularies = *start->vocabularies;
  const ModelConfig& architecture = start->architecture;
  if (!start->replicas) {
    run.recover(start->recovery, *saved, architecture);
    return foundFinished(run, saved->state().progress);
  }

  const Validator& validator = *start->validator;
  ReplicaGroup& replicas = *start->replicas;
  Replica& replica = replicas.replica();
  const RankDevices devices =
      sendHandshake(env.ranks, env.devices, settings.optionsYaml, replica.model);
  TrainingState state = stateToStartFrom(saved, vocabularies, settings, env.reporter);
  state.device = env.devices.describe(replica.model.precision());
  const BatchSplit split =
      chooseSplit(devices.counts, settings.batchParts, state.batchParts, env.reporter.log);
  if (!saved) startAfresh(replica, state, run.initialWeights, settings, env);

  TrainingData data(settings, env, vocabularies, architecture, devices.widestPrecision, split.parts,
                    state);
  if (!run.wasFinished) run.recorder.recordStart();
  if (!state.progress.finished) env.watchStopFile();  // New input may have made it unfinished.
  planSaves(run, replica.optimizer);
  data.open(state);
  // After a preemption, a stream goes on. After an end of the run or of its input, it is a new one.
  const bool isNextStream = settings.corpus.files.isStream() &&
                            (run.wasFinished || run.recorder.earlier().ending == kEndOfInput);
  resetBestScores(state, settings.validation, validator.checksum(), isNextStream, env.reporter);

  const bool tensorsAreSaved = saved && saved->holdsTensorsOf(replica);
  if (saved) run.recover(start->recovery, *saved, architecture);
  if (isFinished(state, settings, /*dataIsKnown=*/true)) return foundFinished(run, state.progress);
  env.watchStopFile();
  if (run.wasFinished) run.recorder.setGoesBeyond(state.progress.updates);
  if (!saved) noteFreshStart(run.store, settings);
  if (!saved && !settings.startAfresh && run.initialWeights == settings.model)
    keepLoneModel(settings, env);
  const FileChecksums replaced =
      saved ? saved->takenOver() : run.publisher.takeOver(run.store, {}, stop);

  logWhatIsNotMirrored(run, saved);
  env.keepUntilExit(start);
  replicas.start(split);
  TranslationJob job({settings, env, replicas, validator, run.publisher, data.pairs()}, state,
                     replaced, tensorsAreSaved);
  env.reporter.info(fmt::format("Using seed {}", state.seed));
  return runTrainingLoop(run, job, data.source(state.seed),
                         saved ? std::optional(state.progress) : std::nullopt);
} catch (const Stopped&) {
  // During start-up, another rank's failure reaches the leader as a stop.
  env.ranks.throwIfFailed();
  throw;
}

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
  if (!environment.ranks.leads()) return follow(settings, environment);
  RunFiles run(settings, environment);
  try {
    return startAndTrain(run, settings, environment);
  } catch (const Stopped&) {
    if (run.recorder.hasStarted() || !run.wasFinished)
      run.recorder.recordEnd("stopped by " + environment.stop.token().reason().name());
    run.awaitMirror();
    throw;
  } catch (const InputError& error) {
    if (run.recorder.hasStarted()) run.recorder.recordFailure(error);
    run.dropUnusedStore();
    // Status 2 promises that nothing was changed.
    if (run.hasChanged) throw std::runtime_error(error.what());
    throw;
  } catch (const std::exception& error) {
    run.recorder.recordFailure(error);
    throw;
  }
}

}  // namespace fermata::trainer
