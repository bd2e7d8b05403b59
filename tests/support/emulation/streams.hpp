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

/// Runs the streams until `mark` is reached. A fault drops all that is queued.
void runUntil(Mark mark);

}  // namespace fermata::emulation
