#include "trainer/train/last_run.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <system_error>

#include "trainer/formats/sealed_yaml.hpp"

namespace fermata::trainer {
namespace {

constexpr int kLastRunVersion = 1;

}  // namespace

void writeLastRun(FileSystem& files, const Path& store, const std::string& ending,
                  std::chrono::milliseconds saveTime, std::optional<std::uint64_t> goesBeyond) {
  utsname machine{};
  ::uname(&machine);
  YAML::Node root;
  root["host"] = std::string(machine.nodename);
  root["process"] = ::getpid();
  root["ending"] = ending;
  root["save-ms"] = saveTime.count();
  if (goesBeyond) root["goes-beyond"] = *goesBeyond;
  try {
    writeSealed(files, store / kLastRunFile, kLastRunVersion, root);
  } catch (const std::system_error&) {
    // The status then gives no reason.
  }
}

std::optional<LastRun> readLastRun(FileSystem& files, const Path& store) {
  const std::optional<YAML::Node> root = readSealed(files, store / kLastRunFile, kLastRunVersion);
  if (!root) return std::nullopt;
  LastRun note{(*root)["host"].Scalar(), (*root)["process"].as<int>(), (*root)["ending"].Scalar(),
               std::chrono::milliseconds((*root)["save-ms"].as<int>(0))};
  if ((*root)["goes-beyond"]) note.goesBeyond = (*root)["goes-beyond"].as<std::uint64_t>();
  return note;
}

}  // namespace fermata::trainer
