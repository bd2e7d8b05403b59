// Renames a file that a run would otherwise overwrite.
//
// A run writes under names at which a user may have put a file or a link. Anything that isn't
// certainly the run's own is renamed first. These functions throw `std::system_error` or `Stopped`.

#pragma once

#include <cstdint>
#include <string>

#include "fermata/file_system.hpp"
#include "fermata/log.hpp"

namespace fermata::trainer {

/// Sets aside a file or a link that this run didn't write.
void setForeignAside(FileSystem& files, const Path& file, const LogSink& log);

/// Sets `file` aside unless it has this checksum. Use it for a file that a run writes only once, or
/// again with the same bits after a kill.
void setAsideUnlessSame(FileSystem& files, const Path& file, const std::string& checksum,
                        const LogSink& log);

/// Describes the next content of a file that the run writes repeatedly.
struct NextVersion {
  Path file;
  std::string checksum;
  /// The update of a best model. Suppose that a run goes back to update 100, and its best model is
  /// from update 200. That model is set aside before an earlier one replaces it. The copy is
  /// removed if the run makes the same model again.
  std::uint64_t update = 0;
  /// Whether an existing file counts as the run's own if the list has no entry for it. That happens
  /// when the files were moved without the store.
  bool presumedOurs = false;
};

/// Sets `next.file` aside unless the run wrote it. A list in the `store` of `model` identifies the
/// run's own versions, and `next` is added to that list.
void setAsideUnlessOurs(FileSystem& files, const Path& model, const Path& store,
                        const NextVersion& next, const StopToken& stop, const LogSink& log);
/// Returns the path of that list.
Path writtenListPath(const Path& store);
/// Clears that list, for a new run in an old store.
void forgetVersions(FileSystem& files, const Path& store);

}  // namespace fermata::trainer
