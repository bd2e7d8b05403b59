// Keeps a run's attachments in step with its mirror, and uploads each version of a file only once.

#pragma once

#include <deque>

#include "mirror/catalog.hpp"

namespace fermata::detail {

using Selection = std::map<std::string, Attachment>;

/// One thread at a time may use it. Its calls throw `Stopped` or `std::runtime_error`.
class Attachments {
 public:
  /// What becomes of an output on this disk that differs from the mirror's.
  enum class Outputs {
    Keep,
    /// The mirror's is its successor, so it is set aside only if it has never been uploaded.
    Replace,
    SetAside
  };

  /// It borrows `site` and `catalog`. `start` names the folder to which files go.
  Attachments(const MirrorSite& site, const Catalog& catalog, std::string start);

  /// Brings back what this disk lacks. Outputs are always kept if this disk has already been in
  /// step with that generation. Later uploads refer to its objects wherever they can.
  void restore(const MirroredGeneration& from, Outputs outputs, const StopToken& stop);

  /// Returns what the next manifest lists. Files that the mirror lacks are copied to `root`, and
  /// added to `objects`.
  AttachedFiles stage(const Selection& selection, const Path& root, ObjectNames& objects,
                      const StopToken& stop);
  void noteUpload(const MirroredGeneration& uploaded);

  /// Uploads a little more of the caches, and returns whether any is left.
  bool uploadCaches(const Path& root, const StopToken& stop);
  /// The objects that the next manifest may list.
  ObjectNames inUse() const;

 private:
  struct Known {
    std::string stamp;
    FileRecord record;
  };
  using Files = std::map<std::string, Path>;

  Files filesOf(const std::string& name, const Attachment& attachment, const StopToken& stop) const;
  const Known* unchanged(const std::string& name, const Path& file) const;
  const AttachedFile* uploaded(const std::string& name, const FileRecord& record) const;
  std::optional<AttachedFile> stageFile(const std::string& name, const Path& file, const Path& root,
                                        ObjectNames& objects, const StopToken& stop);
  bool isDue(const std::string& name, bool replaces, const StopToken& stop);
  void place(const std::string& name, Outputs outputs, const StopToken& stop);
  void remember() const;

  const MirrorSite& site_;
  const Catalog& catalog_;
  const std::string start_;
  AttachedFiles listed_;  // Those of the last manifest.
  // These two are also stored, so that a start needn't read the files.
  std::map<std::string, Known> known_;
  std::string inStepWith_;

  std::optional<std::deque<std::pair<std::string, Path>>> cachesToSend_;
  AttachedFiles cachesSent_;
};

}  // namespace fermata::detail
