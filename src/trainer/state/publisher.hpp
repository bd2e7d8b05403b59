// Publishes the newest generation under Marian's file names, beside the store.

#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fermata/checkpoint.hpp"
#include "trainer/state/publish_record.hpp"
#include "trainer/state/training_state.hpp"

namespace fermata::trainer {

/// The publisher remembers which of the files under those names are the run's own. It sets any
/// other file aside before it uses that file's name.
class Publisher {
 public:
  /// What a start has to do about the published files.
  struct Recovery {
    bool needed = false;
    bool unexpected = false;  ///< No publish was in progress, so a kill doesn't explain it.
    std::vector<Path> damaged;
  };

  Publisher(FileSystem& files, Path model, Path store, LogSink log);

  /// Call it for a run with no checkpoint. Throws `InputError` if the run would overwrite other
  /// files.
  void requireFreeNames(const StopToken& stop);

  /// Whether the names hold a sound model, and no other state. Throws `Stopped`.
  bool holdsLoneModel(const StopToken& stop);
  /// Whether the names hold a complete set of files that the run didn't leave there. It may be
  /// Marian's, a copy or a backup. Throws `Stopped`.
  bool holdsOtherSave(CheckpointStore& store, const StopToken& stop);
  /// Returns the checksums of the model, optimizer and progress files that exist, keyed by their
  /// names in a generation. Each is of the same kind as its `expected` one, if there is any.
  FileChecksums checksums(FileChecksums expected, const StopToken& stop) const;
  /// Returns the same checksums, and allows the first save to replace those files.
  FileChecksums takeOver(CheckpointStore& store, const FileChecksums& expected,
                         const StopToken& stop);
  /// Notes that the run continues from the files with these checksums, and not from `newest`. That
  /// choice must survive a kill during the run's first save.
  void passOver(const Generation& newest, const FileChecksums& checksums);

  /// Call it before a generation from a mirror becomes the store's newest. It sets aside any other
  /// save under the names, which would otherwise count as a restored backup. Throws `Stopped` or
  /// `std::system_error`.
  void makeWayFor(CheckpointStore& store, const Generation& fetched, const StopToken& stop);

  /// Makes the next publish set the model aside, even if it is ours.
  void keepPresentModel() { keepsModel_ = true; }

  /// Changes nothing. Throws `Stopped`, or `InputError` if the user has replaced or removed the
  /// model.
  Recovery check(CheckpointStore& store, const Generation& latest, const StopToken& stop);
  /// Completes a publish that was interrupted, and replaces damaged files. Throws `Stopped` or
  /// `SaveError`.
  void recover(const Recovery& recovery, const Generation& latest, const StopToken& stop);

  /// Works like `CheckpointStore::rollBack`, and publishes the copy.
  Generation rollBack(CheckpointStore& store, std::uint64_t id);

  /// Call it before each commit, so that a kill after the commit isn't mistaken for a restored
  /// backup. This and `publish` throw `std::system_error`.
  void announceSave() const;
  void publish(const Generation& generation, const StopToken& stop = {});

 private:
  enum class Found { Current, Ours, Missing, Damaged, Foreign };

  void learnOurChecksums(CheckpointStore& store);
  Found inspect(const std::string& file, const std::string& current, const StopToken& stop);
  bool isSound(const Path& path, const StopToken& stop) const;
  void setAsideIfForeign(const std::string& file, const StopToken& stop);

  FileSystem& files_;
  Path model_;
  Path store_;
  LogSink log_;
  bool keepsModel_ = false;
  std::optional<PublishRecord> restored_;
  std::set<std::string> ours_;  // The checksums of the run's own files.
  FileChecksums stamps_;        // The stamps of the files that were the run's own when last seen.
};

}  // namespace fermata::trainer
