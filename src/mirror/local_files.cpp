#include "mirror/local_files.hpp"

#include <random>
#include <system_error>

#include "base/digest.hpp"
#include "checkpoint/copy.hpp"
#include "checkpoint/lane_reader.hpp"
#include "checkpoint/layout.hpp"

namespace fermata::detail {

void makeFolders(FileSystem& files, const Path& folder, bool durably) {
  const Path parent = directoryOf(folder);
  if (!files.exists(folder)) {
    if (parent != folder) makeFolders(files, parent, durably);
    files.makeDirectory(folder);
  }
  if (durably) files.syncDirectory(parent);
}

void forEachFile(FileSystem& files, const Path& folder, const StopToken& stop,
                 const std::function<void(const std::string&)>& visit) {
  const std::function<void(const std::string&)> walk = [&](const std::string& name) {
    stop.throwIfStopped();
    const Path path = name.empty() ? folder : folder / name;
    try {
      if (!name.empty() && files.isLink(path)) return;
      const auto inner = name.empty() ? files.list(path) : namesInFolder(files, path);
      if (!inner) return visit(name);
      for (const std::string& each : *inner) walk((Path(name) / each).native());
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_file_or_directory || name.empty()) throw;
    }
  };
  walk("");
}

void linkOrCopy(FileSystem& files, const Path& from, const Path& to, const StopToken& stop) {
  makeFolders(files, directoryOf(to));
  files.remove(to);
  if (!files.link(from, to)) copyTo(*files.create(to), *files.open(from), stop);
}

bool matchesRecord(FileSystem& files, const Path& file, const FileRecord& record,
                   const StopToken& stop) {
  return files.exists(file) && files.open(file)->size() == record.size &&
         checksumLike(record.checksum, files, file, stop) == record.checksum;
}

std::string randomDigits() {
  std::random_device entropy;
  return digestOf(std::to_string(entropy()) + " " + std::to_string(entropy())).substr(0, 8);
}

}  // namespace fermata::detail
