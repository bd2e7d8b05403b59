#include "trainer/train/run_files.hpp"

#include <fmt/format.h>
#include <algorithm>

#include "base/paths.hpp"
#include "base/save_error.hpp"
#include "checkpoint/lock_wait.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/state/model_repair.hpp"
#include "trainer/state/staged_files.hpp"
#include "trainer/train/fresh_start.hpp"
#include "trainer/train/mirror_options.hpp"

namespace fermata::trainer {
namespace {

/// Also makes the folder of --checkpoint-dir, which a new machine lacks.
StoreOptions storeOptions(const TrainSettings& settings, const Environment& env) {
  if (const Path parent = directoryOf(settings.storeFolder); !env.files.exists(parent)) {
    saving([&] {
      env.files.makeDirectory(parent);
      env.files.syncDirectory(directoryOf(parent));
    });
  }
  StoreOptions options = settings.store;
  options.fileSystem = &env.files;
  options.log = env.reporter.log;
  options.derivedFiles = kDerivedFiles;
  options.readOnly = settings.readOnly;
  options.keepRelative = true;
  return options;
}

std::vector<std::unique_ptr<FileLock>> lockModel(const TrainSettings& settings,
                                                 const Environment& env) {
  std::vector<std::unique_ptr<FileLock>> locks;
  if (settings.readOnly) return locks;
  StoreOptions options = settings.store;
  options.log = env.reporter.log;
  const auto take = [&](const Path& file) {
    saving([&] {
      locks.push_back(
          detail::waitForLock(env.files, file, settings.model, options, env.stop.token()));
    });
  };
  const Path usualStore = storePath(settings.model);
  const bool isElsewhere = settings.storeFolder != usualStore;
  // A process that starts meanwhile takes the two in the same order.
  if (isElsewhere && env.files.exists(usualStore)) take(usualStore / CheckpointStore::kLockName);
  if (isElsewhere || env.files.exists(modelLockPath(settings.model)))
    take(modelLockPath(settings.model));
  return locks;
}

/// An empty disk has no id of a run, so this is the only sign of a --mirror that was copied from
/// another experiment.
void requireSameModelName(const Generation& fetched, const TrainSettings& settings,
                          const Environment& env) {
  if (!fetched.files.contains(kOptionsFile))
    throw InputError(fmt::format("--mirror '{}' belongs to another program", settings.mirror));
  const Path saved = optionValuesOf(readFile(env.files, fetched.directory / kOptionsFile))["model"];
  if (saved.filename() == settings.model.filename()) return;
  throw InputError(fmt::format(
      "--mirror '{}' belongs to another run, whose model is '{}'. Give this run a mirror of its "
      "own, or give --model that name to resume the mirror's",
      settings.mirror, saved.filename().string()));
}

}  // namespace

RunFiles::RunFiles(const TrainSettings& given, const Environment& environment)
    : settings(given),
      env(environment),
      storeIsNew(!env.files.exists(settings.storeFolder)),
      modelLockIsNew(!env.files.exists(modelLockPath(settings.model))),
      store(settings.storeFolder, env.stop.token(), storeOptions(settings, env)),
      modelLocks(lockModel(settings, env)),
      publisher(env.files, settings.model, settings.storeFolder, env.reporter.log),
      recorder(store, &env.timeLimit) {
  if (!modelLocks.empty())
    saving([&] { settleStagedFiles(env.files, settings.model, env.stop.token()); });
  if (!settings.mirror.empty()) openMirror();
}

void RunFiles::openMirror() try {
  if (settings.readOnly) {
    return env.reporter.warn(
        fmt::format("--mirror is not used, since '{}' or its folder is read-only",
                    settings.storeFolder.string()));
  }
  MirrorOptions options = mirrorOptions(settings, env);
  options.beforeInstall = [this](const Generation& fetched, bool dropsWork) {
    if (store.generations().empty()) requireSameModelName(fetched, settings, env);
    if (dropsWork) publisher.keepPresentModel();
    publisher.makeWayFor(store, fetched, env.stop.token());
  };
  mirror.emplace(store, std::move(options));
} catch (const std::runtime_error&) {
  dropUnusedStore();
  throw;
}

void RunFiles::awaitMirror() {
  if (mirror) mirror->finish();
}

void RunFiles::findSavedRun(const std::function<void(std::optional<SavedRun>)>& use) {
  if (settings.startAfresh) {
    // Schedulers requeue finished jobs too, so such a run's model is kept. So is a model that is
    // also the input.
    if (refuseToDiscardOwnRun(store, settings) ||
        resolved(settings.pretrainedModel) == resolved(settings.model))
      publisher.keepPresentModel();
    if (env.files.exists(settings.model)) {
      env.reporter.warn(fmt::format(
          "--no-reload starts afresh, and the first save replaces '{}'. Leave it out to resume",
          settings.model.string()));
    }
    return use(std::nullopt);
  }
  const auto useSaved = [&](SavedRun saved) {
    wasFinished = saved.state().progress.finished;
    use(std::move(saved));
  };
  if (SavedRun::find(store, publisher, settings, env, useSaved)) return;
  if (publisher.holdsLoneModel(env.stop.token())) {
    initialWeights = settings.model;
  } else {
    publisher.requireFreeNames(env.stop.token());
  }
  use(std::nullopt);
}

void RunFiles::recover(const Publisher::Recovery& recovery, const SavedRun& saved,
                       const ModelConfig& architecture) {
  if (!recovery.needed) return;
  if (settings.readOnly) {
    return env.reporter.warn(
        fmt::format("The files of '{}' are not all as in '{}', and their folder is read-only",
                    settings.model.string(), saved.generation()->directory.string()));
  }
  const StopToken& stop = env.stop.token();
  hasChanged = true;
  store.prune(stop);  // A full disk may be what cut the last attempt short.
  if (!saved.lacksModel()) return publisher.recover(recovery, *saved.generation(), stop);
  env.reporter.warn(fmt::format("'{}' is damaged, and is written again from the optimizer's state",
                                saved.generation()->path(kModelFile).string()));
  publisher.announceSave();
  publisher.recover(recovery, rebuildModelFile(store, *saved.generation(), architecture, stop),
                    stop);
}

void RunFiles::dropUnusedStore() const {
  if (!storeIsNew || settings.readOnly) return;
  try {
    std::vector<std::string> names = env.files.list(store.directory());
    if (std::ranges::any_of(names, [](const auto& name) {
          return name != CheckpointStore::kLockName && name != LastRun::kFileName;
        })) {
      return;
    }
    for (const std::string& name : names) env.files.remove(store.directory() / name);
    env.files.remove(store.directory());
    if (modelLockIsNew && !modelLocks.empty()) env.files.remove(modelLockPath(settings.model));
  } catch (const std::system_error&) {
    // An empty store does no harm.
  }
}

}  // namespace fermata::trainer
