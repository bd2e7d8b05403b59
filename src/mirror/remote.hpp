// Declares the few calls that a mirror makes to the place where it lies.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "fermata/file_system.hpp"

namespace fermata::detail {

/// An object is named by a relative path. `isObjectName` says which characters it may have.
using ObjectNames = std::set<std::string>;
using ObjectSizes = std::map<std::string, std::uint64_t>;

/// All objects lie in this folder of the destination, so that anything else there is left alone.
inline constexpr const char* kStartsFolder = "starts";

/// Holds objects, each of which appears whole or not at all, and never changes. A call for several
/// objects may fail after any of them. Every call throws `Stopped` or `std::runtime_error`, which
/// is an `InputError` if trying again is pointless. One thread at a time may use it.
class Remote {
 public:
  virtual ~Remote() = default;

  /// The destination, for messages.
  virtual std::string name() const = 0;
  virtual ObjectSizes list(const StopToken& stop) = 0;
  /// Each object is the local file of its name under `root`. One that has arrived isn't sent again.
  virtual void upload(const Path& root, const ObjectNames& objects, const StopToken& stop) = 0;
  /// Leaves out any object that doesn't exist. It needn't sync the files.
  virtual void download(const ObjectNames& objects, const Path& root, const StopToken& stop) = 0;
  virtual void remove(const ObjectNames& objects, const StopToken& stop) = 0;
  /// Frees the parts of uploads that were cut off long ago, where `list` doesn't show those.
  virtual void cleanUp(const StopToken& /*stop*/) {}
};

/// `local` has the files under each `root`, and `folder` has the destination. Both are borrowed.
std::unique_ptr<Remote> folderRemote(const Path& destination, FileSystem& folder,
                                     FileSystem& local);
/// Throws `InputError` unless it knows the URL's scheme.
std::unique_ptr<Remote> rcloneRemote(const std::string& url);

}  // namespace fermata::detail
