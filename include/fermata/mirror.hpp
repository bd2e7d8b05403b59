// Copies a store's checkpoints to a second folder or an object store, so that a run outlives its
// disk.

#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fermata/checkpoint.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

/// A file or folder outside the store that a new machine needs too. It goes up with the next
/// checkpoint, and again only once it has changed. Links within a folder are left out.
struct Attachment {
  enum class Kind {
    /// The run writes it, as it does a best model. A newer checkpoint from the mirror brings its
    /// own version, and a file that the mirror has never had is first renamed to NAME.old.
    Output,
    /// The run reads it, as it does a vocabulary. It is restored only if it is missing.
    Input,
    /// It only saves time, and doesn't change while the run trains. It goes up when there is
    /// nothing else to do, so no stop waits for it. It is restored only if all of it is missing.
    Cache
  };

  Path path = {};
  Kind kind = Kind::Output;
  /// If this is set, only these files and folders within `path` go up.
  std::optional<std::vector<Path>> only = {};
};

struct MirrorOptions {
  /// A folder, or s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH. Those three need
  /// rclone on the PATH, which finds its credentials in the environment.
  std::string destination = {};
  /// Each has a plain file name as its key, by which another machine finds it.
  std::map<std::string, Attachment> attachments = {};
  /// How long a start or an end keeps trying a mirror that fails. A stop tries until its deadline,
  /// or for at most 5 s if it knows of none.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);

  // A `Run` fills in the next four itself.

  /// They say when the process will be killed, as in `Schedule`.
  std::chrono::milliseconds grace{0};
  std::optional<std::chrono::steady_clock::time_point> deadline = {};
  /// A rank other than 0 uploads its own files, when rank 0 asks for them through the store's
  /// folder. `peers` is not used.
  Ranks ranks = {};
  /// It gets the time that each upload has taken, on the mirror's thread.
  std::function<void(std::chrono::milliseconds)> afterUpload = {};

  /// Set this before `CheckpointStore::rollBack`. The start then fetches the generation of this
  /// number, unless the store has one, and not the latest. It removes no checkpoint.
  std::uint64_t rollbackTo = 0;
  /// It is called before a downloaded generation becomes the store's newest, and may refuse it with
  /// `InputError`. Files whose names are plain ASCII can be read in its directory. `dropsWork` says
  /// that the store's own generation is further, but a later start has overtaken it.
  std::function<void(const Generation&, bool dropsWork)> beforeInstall = {};
  /// It is called when `finish` has to wait.
  std::function<void()> beforeWaiting = {};
  FileSystem* fileSystem = &FileSystem::posix();  ///< That of a folder. It is borrowed.
};

/// While it lives, each generation that its store finds or commits is uploaded on a thread of the
/// mirror's own, which also writes to the store's log. Uploads that fall behind skip to the newest
/// generation, but skip none that is kept for good. One thread at a time may call it.
class Mirror {
 public:
  /// Create it right after the store, which it borrows. If the mirror has a later generation than
  /// the store, this fetches it, with the attachments, and `latest` or `resume` then finds it.
  ///
  /// Throws `Stopped`, or `InputError` for a bad destination, a lack of rclone, the mirror of
  /// another run, or one whose every checkpoint is damaged. Throws `std::runtime_error` if the
  /// mirror can't be reached, so that a run never starts again unnoticed. A stop throws
  /// `NotMirrored` instead of `Stopped` if the store's newest generation has yet to go up.
  Mirror(CheckpointStore& store, MirrorOptions options);
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  /// Works like `finish`, but only logs a failure.
  ~Mirror();

  /// Waits until the last generation is in the mirror. It goes on after a stop, and throws
  /// `NotMirrored` once the deadline or the timeout has come. `Scheduler` and `Run` call it.
  void finish();
  /// Says that the attachments of the kind `Cache` are complete. `Scheduler` and `Run` call it.
  void startCaches();
  /// Changes an attachment's `only`, for the generations that are committed from now on. Throws
  /// `std::out_of_range` for an unknown name.
  void select(const std::string& attachment, std::vector<Path> only);

 private:
  friend class CheckpointStore;
  void offer(const Generation& generation);
  /// For a store whose generations after `id` are damaged. Returns whether it has installed one.
  bool fetchLaterThan(std::uint64_t id);

  class Parts;
  CheckpointStore& store_;
  std::unique_ptr<Parts> parts_;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
