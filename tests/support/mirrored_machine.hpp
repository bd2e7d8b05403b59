// This file gives tests a machine whose store has a mirror, and whose disk can be wiped.

#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "fermata/mirror.hpp"
#include "support/scratch.hpp"

namespace fermata::test {

/// Collects a log from any thread.
class SharedLog {
 public:
  LogSink sink() {
    return [this](LogLevel /*level*/, std::string_view line) {
      const std::lock_guard lock(mutex_);
      (text_ += line) += '\n';
    };
  }
  std::string text() {
    const std::lock_guard lock(mutex_);
    return text_;
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

/// A host whose state is one text, in two files. Beside the store, it has the attachments "best",
/// "words" and "corpus", which is a folder.
class MirroredMachine {
 public:
  MirroredMachine(Path disk, const Path& destination, FileSystem& local = FileSystem::posix())
      : home(std::move(disk)), files(local) {
    using enum Attachment::Kind;
    options = {.destination = destination,
               .attachments = {{"best", {home / "best", Output}},
                               {"words", {home / "words", Input}},
                               {"corpus", {home / "corpus", Cache}}},
               .timeout = {}};
  }

  /// Ends the process, if there is one, and starts another. Returns the state that it resumes.
  std::string start() {
    end();
    stop.emplace(StopToken());
    store.emplace(home / "store", stop->token(), StoreOptions{&files, log.sink()});
    if (!options.destination.empty()) mirror.emplace(*store, options);
    const std::optional<Generation> latest = store->latest();
    if (!latest) return "nothing";
    const std::string state = latest->read("a");
    return latest->read("b") == state ? state : "a mixture";
  }

  void end() {
    mirror.reset();
    store.reset();
  }

  /// Ends the process, and starts another on an empty disk.
  std::string replace() {
    end();
    std::filesystem::remove_all(home);
    return start();
  }

  Generation commit(const std::string& state, bool forGood = false) {
    return store->save([&](Draft& draft) {
      draft.write("a", state);
      draft.write("b", state);
      if (forGood) draft.keepForGood();
    });
  }

  /// Commits, and waits for the upload and the pruning.
  void save(const std::string& state, bool forGood = false) {
    commit(state, forGood);
    if (mirror) mirror->finish();
  }

  void write(const Path& name, std::string_view content) {
    files.makeDirectory(directoryOf(home / name));
    writeIntoPlace(files, content, home / name);
  }
  std::string read(const Path& name) {
    return files.exists(home / name) ? readFile(files, home / name) : "missing";
  }

  const Path home;
  FileSystem& files;
  MirrorOptions options;
  SharedLog log;
  std::optional<StopSource> stop;
  std::optional<CheckpointStore> store;
  std::optional<Mirror> mirror;
};

}  // namespace fermata::test
