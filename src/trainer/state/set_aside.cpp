#include "trainer/state/set_aside.hpp"

#include <map>

#include "base/digest.hpp"
#include "base/renaming.hpp"
#include "checkpoint/versioned_yaml.hpp"
#include "trainer/state/file_identity.hpp"
#include "trainer/state/training_state.hpp"

namespace fermata::trainer {
namespace {

constexpr int kWrittenListVersion = 1;

}  // namespace

void setForeignAside(FileSystem& files, const Path& file, const LogSink& log) {
  setAside(files, file, ".old", files.isLink(file) ? "a link" : "not known to be this run's", log);
}

void setAsideUnlessSame(FileSystem& files, const Path& file, const std::string& checksum,
                        const LogSink& log) {
  if (files.isLink(file) || (files.exists(file) && identify(files, file, {}, checksum) != checksum))
    setForeignAside(files, file, log);
}

void setAsideUnlessOurs(FileSystem& files, const Path& model, const Path& store,
                        const NextVersion& next, const StopToken& stop, const LogSink& log) {
  const Path listFile = writtenListPath(store);
  YAML::Node list =
      readSealed(files, listFile, kWrittenListVersion).value_or(YAML::Node(YAML::NodeType::Map));
  const std::string& name = next.file.native();
  const std::string before = YAML::Dump(list);
  YAML::Node entry =
      list[name.starts_with(model.native()) ? digestOf(name.substr(model.native().size()))
                                            : digestOf(name)];
  using Versions = std::map<std::string, std::uint64_t>;  // Maps a checksum to its update.
  const auto ours = entry["versions"].as<Versions>(Versions());
  auto later = entry["later"].as<FileChecksums>(
      FileChecksums());  // Maps a checksum to the ending added to the name.

  Versions kept{{next.checksum, next.update}};
  if (files.isLink(next.file)) {
    setForeignAside(files, next.file, log);
  } else if (files.exists(next.file)) {
    const std::string found = identify(files, next.file, stop, [&](const std::string& checksum) {
      return checksum == next.checksum || ours.contains(checksum);
    });
    const bool listed = ours.contains(found);
    if (found != next.checksum && listed && ours.at(found) > next.update) {
      later[found] = setAside(files, next.file, ".old", "from a later update", log).extension();
    } else if (found == next.checksum || listed || (ours.empty() && next.presumedOurs)) {
      kept.emplace(found, listed ? ours.at(found) : 0);  // A kill may come before it is replaced.
    } else {
      setForeignAside(files, next.file, log);
    }
  }
  if (const auto caughtUp = later.extract(next.checksum)) {
    const Path copy = name + caughtUp.mapped();
    if (files.exists(copy) && identify(files, copy, stop, next.checksum) == next.checksum)
      files.remove(copy);
  }
  entry["versions"] = kept;
  entry["later"] = later;
  if (YAML::Dump(list) != before) writeSealed(files, listFile, kWrittenListVersion, list);
}

Path writtenListPath(const Path& store) { return store / "written.yml"; }

void forgetVersions(FileSystem& files, const Path& store) { files.remove(writtenListPath(store)); }

}  // namespace fermata::trainer
