// This file emulates CUDA streams. Work runs as late as possible: only while the host waits, and
// only until that wait is over.

#pragma once

#include <cstdint>
#include <functional>

namespace fermata::emulation {

/// A stream's id is never reused.
using StreamId = std::int64_t;

/// The position in a stream after its first `tasks` tasks. A default mark counts as reached.
struct Mark {
  StreamId stream = 0;
  std::int64_t tasks = 0;
};

StreamId createStream();
void destroyStream(StreamId stream);
Mark endOf(StreamId stream);
bool reached(Mark mark);

enum class Work { Kernel, Product, Fill, Copy };
void enqueue(StreamId stream, Work kind, std::function<void()> work);
void enqueueWait(StreamId stream, Mark mark);
/// Queues work that depends on another rank. It holds up its stream until `advance` returns true.
void enqueuePolled(StreamId stream, std::function<bool()> advance);

/// Runs the streams until `mark` is reached, or returns false if they all wait for another rank. A
/// fault drops all that is queued.
bool runUntil(Mark mark);
/// Waits for those ranks too. Call it without the machine's lock.
void blockUntil(Mark mark);

}  // namespace fermata::emulation
