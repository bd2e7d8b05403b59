#pragma once

#include <cstdint>
#include <string>

#include "cli/reporter.hpp"
#include "fermata/file_system.hpp"

// A run writes under names at which a user may have put a file or a link. Whatever isn't provably
// the run's own is renamed first. All of this throws `std::system_error` or `Stopped`.
namespace fermata::trainer {

/// Gives `file` a free name, with `ending` and perhaps a number, and warns that it is `what`.
/// Returns that name.
Path setAside(FileSystem& files, const Path& file, const char* ending, const char* what,
              const LogSink& log);
/// The same for a file or a link that this run didn't write.
void setForeignAside(FileSystem& files, const Path& file, const LogSink& log);

/// For a file that a run writes once, and again only with the same bits, as after a kill.
void makeWayUnlessSame(FileSystem& files, const Path& file, const std::string& checksum,
                       const LogSink& log);

/// What is about to be written to a file that the run writes again and again.
struct NextVersion {
  Path file;
  std::string checksum;
  /// For a best model. One of a later update is set aside too, since a run that has gone back may
  /// never get there again. If it does, with the same bits, that copy is removed.
  std::uint64_t update = 0;
  /// Decides where the list has no entry, as after a move without the store.
  bool presumedOurs = false;
};

/// A list in the store of `model` tells the run's versions from others, and gains this one.
void makeWayFor(FileSystem& files, const Path& model, const NextVersion& next,
                const StopToken& stop, const LogSink& log);
/// For a new run in an old store.
void forgetVersions(FileSystem& files, const Path& model);

}  // namespace fermata::trainer
