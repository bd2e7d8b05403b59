// Names the objects of a mirror, and knows which generations they make up.
//
//   00000006-9f3a1c2e/                    all that one start has uploaded
//     started                             its claim to that number
//     00000017/model.npz ...              a generation's files
//     00000017/manifest.yml               it comes last, and also lists the attachments
//     attached/CHECKSUM/NAME              an attachment, to which later starts refer too

#pragma once

#include <map>
#include <string>
#include <vector>

#include "fermata/mirror.hpp"
#include "mirror/remote.hpp"

namespace fermata::detail {

/// What the parts of a mirror share. It borrows all of it.
struct MirrorSite {
  FileSystem& files;  ///< That of the store and the attachments.
  Path store;
  Remote& remote;
  const MirrorOptions& options;
  const LogSink& log;

  /// Returns a folder in which files wait to go up, or arrive.
  Path staging(const char* purpose = "") const { return store / "mirror.tmp" / purpose; }
  std::string subject() const { return "the mirror '" + remote.name() + "'"; }
  std::string notReachedBy(std::uint64_t checkpoint, const std::string& reason) const {
    return "checkpoint " + std::to_string(checkpoint) +
           " is saved on this machine, but has not reached " + subject() + ": " + reason;
  }
};

struct AttachedFile {
  FileRecord record;
  std::string object;
};
/// The key is an attachment's name, followed by the path within it if it is a folder.
using AttachedFiles = std::map<std::string, AttachedFile>;

struct MirroredGeneration {
  std::string folder;  ///< Such as "00000006-9f3a1c2e/00000017".
  Generation generation;
  AttachedFiles attached;

  const std::string& position() const { return generation.origin.position; }
  std::string objectOf(const std::string& file) const;
  std::string manifestObject() const;
  std::string manifest() const;
};

/// Starts sort by their names. The random digits order two machines that have drawn one number.
std::string startName(std::uint64_t number);
std::uint64_t numberOfStart(const std::string& name);
/// These return the first part of an object's name, and its first two.
std::string startOf(const std::string& object);
std::string folderOf(const std::string& object);
inline std::string claimOf(const std::string& start) { return start + "/started"; }
std::string attachedObject(const std::string& start, const std::string& name,
                           const FileRecord& record);
bool isAttachedObject(const std::string& object);

/// A generation that was saved without a mirror comes before those of every start.
std::string positionOf(const Generation& generation);
bool haveSameFiles(const Generation& one, const Generation& other);

/// The last listing of a mirror, and the manifests in it. One thread at a time may use it.
class Catalog {
 public:
  explicit Catalog(const MirrorSite& site) : site_(site) {}

  /// Lists the mirror, and reads the manifests that are new. It fails as the remote does, and with
  /// `InputError` for a later format.
  void refresh(const StopToken& stop);
  /// Notes an upload, without a listing.
  void noteUpload(const MirroredGeneration& uploaded);
  void noteRemoval(const ObjectNames& objects);
  void noteDamage(const std::string& folder) { damaged_.insert(folder); }

  const ObjectSizes& objects() const { return objects_; }
  bool has(const std::string& object, std::uint64_t size) const;
  /// Returns the generations that have a sound manifest, the latest first.
  std::vector<MirroredGeneration> generations() const;
  /// Whether all of its own files are listed, and none is known to be damaged.
  bool isWhole(const MirroredGeneration& mirrored) const;
  /// Whether any upload has ever been completed, even if it is damaged now.
  bool hasAnyManifest() const;

 private:
  const MirrorSite& site_;
  ObjectSizes objects_;
  std::map<std::string, MirroredGeneration> byFolder_;
  std::set<std::string> damaged_;
};

}  // namespace fermata::detail
