#pragma once

#include <string>

#include "fermata/file_system.hpp"
#include "trainer/os/reporter.hpp"

// A run writes under names at which a user may have put a file or a link. Whatever isn't provably
// the run's own is renamed first. All of this throws `std::system_error` or `Stopped`.
namespace fermata::trainer {

/// Gives `file` a free name, with `ending` and perhaps a number, and warns that it is `what`.
void setAside(FileSystem& files, const Path& file, const char* ending, const char* what,
              const LogSink& log);
/// The same for a file or a link that this run didn't write.
void setForeignAside(FileSystem& files, const Path& file, const LogSink& log);

/// For a file that a run writes once, and again only with the same bits, as after a kill.
void makeWayUnlessSame(FileSystem& files, const Path& file, const std::string& checksum,
                       const LogSink& log);

/// For a file beside `model` that the run writes again and again, such as a best model. A list in
/// the store tells the run's versions from others, and gains `checksum`. Where it has no entry, as
/// after a move without the store, `presumedOurs` decides.
void makeWayForNextVersion(FileSystem& files, const Path& model, const Path& file,
                           const std::string& checksum, bool presumedOurs, const StopToken& stop,
                           const LogSink& log);

}  // namespace fermata::trainer
