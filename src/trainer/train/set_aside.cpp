#include "trainer/train/set_aside.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "fermata/checksum.hpp"
#include "trainer/formats/sealed_yaml.hpp"
#include "trainer/train/file_names.hpp"

namespace fermata::trainer {
namespace {

constexpr int kWrittenListVersion = 1;
constexpr const char* kWrittenListFile = "written.yml";

bool isTaken(FileSystem& files, const Path& name) {
  return files.isLink(name) || files.exists(name);
}

}  // namespace

void setAside(FileSystem& files, const Path& file, const char* ending, const char* what,
              const LogSink& log) {
  std::string name = file.string() + ending;
  for (int number = 2; isTaken(files, name); ++number)
    name = fmt::format("{}{}{}", file.string(), ending, number);
  files.rename(file, name);
  log(LogLevel::Warning, fmt::format("'{}' is {}, and is now '{}'", file.string(), what, name));
}

void setForeignAside(FileSystem& files, const Path& file, const LogSink& log) {
  setAside(files, file, ".old", files.isLink(file) ? "a link" : "not as this run wrote it", log);
}

void makeWayUnlessSame(FileSystem& files, const Path& file, const std::string& checksum,
                       const LogSink& log) {
  if (files.isLink(file) || (files.exists(file) && checksumOfFile(files, file, {}) != checksum))
    setForeignAside(files, file, log);
}

void makeWayForNextVersion(FileSystem& files, const Path& model, const Path& file,
                           const std::string& checksum, bool presumedOurs, const StopToken& stop,
                           const LogSink& log) {
  const Path listFile = storePath(model) / kWrittenListFile;
  YAML::Node list = readSealed(files, listFile, kWrittenListVersion).value_or(YAML::Node());
  const std::string key = file.native().substr(model.native().size());
  const auto ours = list[key].as<std::vector<std::string>>(std::vector<std::string>());

  // The one that is there stays listed, since a kill may come before it is replaced.
  std::vector<std::string> next{checksum};
  if (files.isLink(file)) {
    setForeignAside(files, file, log);
  } else if (files.exists(file)) {
    const std::string found = checksumOfFile(files, file, stop);
    if (found == checksum || (ours.empty() ? presumedOurs : std::ranges::count(ours, found) > 0)) {
      next.push_back(found);
    } else {
      setForeignAside(files, file, log);
    }
  }
  if (next == ours) return;
  list[key] = next;
  writeSealed(files, listFile, kWrittenListVersion, list);
}

}  // namespace fermata::trainer
