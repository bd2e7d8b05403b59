#include "support/emulation/streams.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "support/emulation/device_memory.hpp"
#include "support/emulation/machine.hpp"

namespace fermata::emulation {
namespace {

/// A task either does some work or waits for a mark.
struct Task {
  std::function<void()> work;
  Work kind = Work::Copy;
  Mark awaited;
};

struct Backlog {
  std::deque<Task> tasks;
  std::int64_t done = 0;
};

std::map<StreamId, Backlog> streams;
StreamId lastStream = 0;

/// Returns a stream that can run. One exists whenever something is queued, because a wait can refer
/// only to earlier work.
Backlog& nextToRun() {
  const auto canRun = [](const auto& entry) {
    return !entry.second.tasks.empty() && reached(entry.second.tasks.front().awaited);
  };
  return machine().reversed != 0 ? std::find_if(streams.rbegin(), streams.rend(), canRun)->second
                                 : std::find_if(streams.begin(), streams.end(), canRun)->second;
}

void dropEverything() {
  for (auto& [id, stream] : streams) {
    stream.done = endOf(id).tasks;
    stream.tasks.clear();
  }
  counts().queued = 0;
}

void runFirstOf(Backlog& stream) {
  const Task task = std::move(stream.tasks.front());
  stream.tasks.pop_front();
  ++stream.done;
  if (!task.work) return;
  --counts().queued;
  const bool computes = task.kind == Work::Kernel || task.kind == Work::Product;
  if (computes && counts().kernels++ == machine().faultingKernel) {
    counts().faulted = true;
    return dropEverything();
  }
  if (machine().dry == 0) task.work();
}

}  // namespace

StreamId createStream() {
  streams[++lastStream];
  return lastStream;
}

void destroyStream(StreamId stream) {
  require(streams.at(stream).tasks.empty(), "a stream is drained before it is destroyed");
  streams.erase(stream);
}

bool reached(Mark mark) {
  const auto found = streams.find(mark.stream);
  return found == streams.end() || found->second.done >= mark.tasks;
}

Mark endOf(StreamId stream) {
  const Backlog& backlog = streams.at(stream);
  return {stream, backlog.done + static_cast<std::int64_t>(backlog.tasks.size())};
}

void enqueue(StreamId stream, Work kind, std::function<void()> work) {
  streams.at(stream).tasks.push_back({std::move(work), kind});
  ++counts().queued;
  if (kind != Work::Copy) ++(kind == Work::Product ? counts().products : counts().launches);
}

void enqueueWait(StreamId stream, Mark mark) {
  streams.at(stream).tasks.push_back({.awaited = mark});
}

void runUntil(Mark mark) {
  if (reached(mark)) return;
  setDeviceMemoryMapped(true);
  while (!reached(mark)) runFirstOf(nextToRun());
  setDeviceMemoryMapped(false);
  if (counts().queued == 0) ++counts().drains;
}

}  // namespace fermata::emulation
