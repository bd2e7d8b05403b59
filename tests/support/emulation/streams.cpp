#include "support/emulation/streams.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <thread>
#include <utility>

#include "support/emulation/device_memory.hpp"
#include "support/emulation/machine.hpp"

namespace fermata::emulation {
namespace {

/// A task does some work, waits for a mark, or is polled until it is done.
struct Task {
  std::function<void()> work;
  Work kind = Work::Copy;
  Mark awaited;
  std::function<bool()> advance;
};

struct Backlog {
  std::deque<Task> tasks;
  std::int64_t done = 0;
};

std::map<StreamId, Backlog> streams;
StreamId lastStream = 0;

template <class Iterator>
Backlog* firstThatCanRun(const Iterator& begin, const Iterator& end) {
  const auto found = std::find_if(begin, end, [](auto& entry) {
    if (entry.second.tasks.empty()) return false;
    const Task& task = entry.second.tasks.front();
    return reached(task.awaited) && (!task.advance || task.advance());
  });
  return found != end ? &found->second : nullptr;
}

/// Returns a stream that can run. A wait can refer only to earlier work, so if something is queued,
/// there is none only while another rank is awaited.
Backlog* nextToRun() {
  return machine().reversed != 0 ? firstThatCanRun(streams.rbegin(), streams.rend())
                                 : firstThatCanRun(streams.begin(), streams.end());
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

void enqueuePolled(StreamId stream, std::function<bool()> advance) {
  streams.at(stream).tasks.push_back({.advance = std::move(advance)});
}

bool runUntil(Mark mark) {
  if (reached(mark)) return true;
  setDeviceMemoryMapped(true);
  while (Backlog* next = reached(mark) ? nullptr : nextToRun()) runFirstOf(*next);
  setDeviceMemoryMapped(false);
  if (!reached(mark)) return false;
  if (counts().queued == 0) ++counts().drains;
  return true;
}

void blockUntil(Mark mark) {
  while (true) {
    if (const auto lock = lockMachine(); runUntil(mark)) return;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace fermata::emulation
