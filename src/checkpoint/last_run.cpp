#include "fermata/last_run.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "checkpoint/layout.hpp"
#include "checkpoint/versioned_yaml.hpp"

namespace fermata {
namespace {

constexpr int kLastRunVersion = 1;

}  // namespace

void writeLastRun(FileSystem& files, const Path& store, const LastRun& record) {
  utsname machine{};
  ::uname(&machine);
  YAML::Node root;
  root["host"] = std::string(machine.nodename);
  root["process"] = std::to_string(::getpid());  // yaml-cpp would follow the host's locale.
  root["ending"] = record.ending;
  root["save-ms"] = std::to_string(record.saveTime.count());
  if (record.goesBeyond) root["goes-beyond"] = std::to_string(*record.goesBeyond);
  if (record.generation > 0) root["generation"] = std::to_string(record.generation);
  try {
    writeSealed(files, store / LastRun::kFileName, kLastRunVersion, root);
  } catch (const std::system_error&) {
    // `fermata status` then shows no reason.
  }
}

std::optional<LastRun> readLastRun(FileSystem& files, const Path& store) {
  const auto root = readSealed(files, store / LastRun::kFileName, kLastRunVersion);
  if (!root) return std::nullopt;
  LastRun record{(*root)["host"].Scalar(), countIn((*root)["process"]), (*root)["ending"].Scalar()};
  if ((*root)["save-ms"]) record.saveTime = std::chrono::milliseconds(countIn((*root)["save-ms"]));
  if ((*root)["goes-beyond"]) record.goesBeyond = countIn((*root)["goes-beyond"]);
  if ((*root)["generation"]) record.generation = countIn((*root)["generation"]);
  return record;
}

RunRecorder::RunRecorder(const CheckpointStore& store, const TimeLimitPlanner* planner)
    : store_(store),
      planner_(planner),
      earlier_(readLastRun(store.fileSystem(), store.directory()).value_or(LastRun{})) {
  // A kill may have left this, and a finished run writes no record that would replace it.
  try {
    if (!store.isReadOnly())
      store.fileSystem().remove(store.directory() /
                                (std::string(LastRun::kFileName) + kTemporaryEnding));
  } catch (const std::system_error&) {
    // It does no harm there.
  }
}

void RunRecorder::recordStart() {
  if (!std::exchange(started_, true)) recordEnd("");
}

void RunRecorder::recordEnd(StopReason reason) const {
  if (reason != StopReason{}) return write("stopped by " + reason.name(), 0);
  const auto saved = detail::listStore(store_.fileSystem(), store_.directory()).generations;
  write("reached the end", saved.empty() ? 0 : saved.front().id);
}

void RunRecorder::recordFailure(const std::exception& error) const {
  recordEnd(std::string("failed: ") + error.what());
}

void RunRecorder::write(const std::string& ending, std::uint64_t generation) const {
  LastRun record = earlier_;
  record.ending = ending;
  record.generation = generation;
  if (planner_ != nullptr && planner_->saveTime().count() > 0)
    record.saveTime = planner_->saveTime();
  if (!store_.isReadOnly()) writeLastRun(store_.fileSystem(), store_.directory(), record);
}

}  // namespace fermata
