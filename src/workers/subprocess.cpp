#include "workers/subprocess.hpp"

#include <unistd.h>

#include <utility>

#include "base/descriptor.hpp"

namespace fermata {
namespace {

WorkerResult runAlone(ChildProcess child, const StopToken& stop) {
  // A scheduler sends these to a whole job. If they mean a stop, the trainer ends the child.
  child.ignoredSignals = {SIGUSR1, SIGUSR2};
  // The save waits for the child, whose work is lost anyway. This is enough to remove a few files.
  WorkerGroup group(stop, {.grace = std::chrono::milliseconds(50)});
  WorkerResult result = group.wait(group.add(std::move(child)));
  stop.throwIfStopped();
  if (result.error) std::rethrow_exception(result.error);
  return result;
}

}  // namespace

WorkerResult runProgram(std::vector<std::string> command, const StopToken& stop) {
  return runAlone({std::move(command)}, stop);
}

WorkerResult runInChild(const std::function<std::string()>& work, const StopToken& stop) {
  const auto body = [&] {
    try {
      return writeUnlessStopped(STDOUT_FILENO, work(), {}) == 0 ? 0 : 1;
    } catch (const std::exception& error) {
      writeUnlessStopped(STDOUT_FILENO, error.what(), {});
      return 1;
    }
  };
  return runAlone({body}, stop);
}

}  // namespace fermata
