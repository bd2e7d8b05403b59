#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fermata/checkpoint.hpp"
#include "trainer/state/publish_record.hpp"
#include "trainer/state/training_state.hpp"

namespace fermata::trainer {

/// Shows the newest generation under Marian's names, beside the store. It remembers which of the
/// files there are the run's own, and sets any other aside before it takes its name.
class Publisher {
 public:
  /// What a start has to do about the published files.
  struct Recovery {
    bool needed = false;
    bool unexpected = false;  ///< No publish was under way.
    std::vector<Path> damaged;
  };

  Publisher(FileSystem& files, Path model, LogSink log);

  /// For a run with no checkpoint: throws `InputError` if it would overwrite another's files.
  void requireFreeNames(const StopToken& stop);

  /// Whether the names hold a whole set of files that isn't the one that the run left there: one
  /// that Marian wrote, or that was copied there, or a backup. Throws `Stopped`.
  bool holdsOtherSave(CheckpointStore& store, const StopToken& stop);
  /// Of the model, optimizer and progress files that exist, by their names in a generation.
  FileChecksums checksums(const StopToken& stop) const;
  /// The same, and lets the first save replace them.
  FileChecksums takeOver(CheckpointStore& store, const StopToken& stop);
  /// The run goes on from the files with these checksums, and not from `newest`. That choice must
  /// outlast a kill in its first save.
  void passOver(const Generation& newest, const FileChecksums& checksums);

  /// Makes the next publish set the model aside, even if it is ours.
  void keepPresentModel() { keepsModel_ = true; }

  /// Changes nothing. Throws `Stopped`, or `InputError` if the user has replaced or removed the
  /// model.
  Recovery check(CheckpointStore& store, const Generation& latest, const StopToken& stop);
  /// Completes a publish that was cut short, and replaces damaged files. Throws `Stopped` or
  /// `SaveError`.
  void recover(const Recovery& recovery, const Generation& latest, const StopToken& stop);

  /// Before each commit, so that a kill after it isn't taken for a restored backup. These two throw
  /// `std::system_error`.
  void announceSave() const;
  void publish(const Generation& generation, const StopToken& stop = {});

 private:
  enum class Found { Current, Ours, Missing, Damaged, Foreign };

  void learnOurChecksums(CheckpointStore& store);
  Found inspect(const std::string& file, const std::string& current, const StopToken& stop);
  bool isSound(const Path& path, const StopToken& stop) const;
  void makeWay(const std::string& file, const StopToken& stop);

  FileSystem& files_;
  Path model_;
  LogSink log_;
  bool keepsModel_ = false;
  std::optional<PublishRecord> restored_;
  std::set<std::string> ours_;  // Checksums.
  FileChecksums stamps_;        // Of the files that were ours when last seen.
};

}  // namespace fermata::trainer
