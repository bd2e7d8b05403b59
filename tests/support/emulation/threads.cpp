#include "support/emulation/threads.hpp"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <cstring>
#include <utility>
#include <vector>

#include "support/emulation/machine.hpp"
#include "support/emulation/shared_memory.hpp"

namespace fermata::emulation {
namespace {

using boost::context::fiber;

/// The point at which a thread has paused. Threads that continue together must be at the same one.
struct Halt {
  enum class Kind { End, Barrier, Exchange } kind = Kind::End;
  int line = 0;
  void (*instruction)(Warp<void>) = nullptr;  // This is null for a plain shuffle.
  bool operator==(const Halt&) const = default;
};

/// An emulated GPU thread. Its fiber runs one kernel after another and never ends, because
/// AddressSanitizer can't follow the exception that would unwind it.
struct Thread {
  fiber halted;
  Thread* next = nullptr;  // The thread to run when this one pauses.
  Halt halt;
  uint3 index{};
  int lane = 0;
  std::uint64_t offer = 0;
  void* operands = nullptr;
  std::vector<std::pair<void*, const void*>> copies;  // The copies that it has started.
};

const std::function<void()>* runningKernel = nullptr;
Thread host;
Thread* running = &host;
Thread* previous = nullptr;
std::array<std::uint64_t, kWarpSize> offers;

/// Context switches take most of the emulation's time, so each lane switches directly to the next
/// lane instead of going through the host.
void switchToNext() {
  previous = std::exchange(running, running->next);
  position.thread = running->index;
  fiber from = std::move(running->halted).resume();
  previous->halted = std::move(from);
}

void haltAt(Halt halt) {
  running->halt = halt;
  switchToNext();
}

fiber serveForEver(fiber&& from) {
  previous->halted = std::move(from);
  for (;;) {
    (*runningKernel)();
    require(running->copies.empty(), "a thread waits for the copies that it starts");
    haltAt({});
  }
}

/// Returns as many threads as a block of this shape needs, ready to run.
std::span<Thread> threadsFor(dim3 block) {
  constexpr std::size_t kMostThreads = 1024;
  // The extra bytes keep the tops of the stacks in different cache sets.
  constexpr std::size_t kStack = (64 << 10) + 320;
  static auto& threads = *new std::array<Thread, kMostThreads>;
  const unsigned count = block.x * block.y * block.z;
  for (unsigned i = 0; i < count; ++i) {
    Thread& thread = threads.at(i);
    if (!thread.halted) {
      thread.halted = {std::allocator_arg, boost::context::fixedsize_stack(kStack), serveForEver};
    }
    thread.index = {i % block.x, i / block.x % block.y, i / block.x / block.y};
    thread.lane = static_cast<int>(i % kWarpSize);
  }
  return {threads.data(), count};
}

template <class Body>
void inOrder(std::size_t count, Body body) {
  const bool reversed = machine().reversed != 0;
  for (std::size_t i = 0; i < count; ++i) body(reversed ? count - 1 - i : i);
}

Halt commonHalt(std::span<const Thread> threads) {
  const Halt first = threads.front().halt;
  require(std::all_of(threads.begin(), threads.end(),
                      [&](const Thread& thread) { return thread.halt == first; }),
          "all threads come to the same barrier, and all lanes to the same exchange");
  return first;
}

/// Runs a warp until it reaches a barrier or the end of the kernel.
void runWarp(std::span<Thread> lanes) {
  Thread* last = &host;
  inOrder(lanes.size(), [&](std::size_t lane) { last = last->next = &lanes[lane]; });
  last->next = &host;
  for (;;) {
    switchToNext();
    const Halt halt = commonHalt(lanes);
    if (halt.kind != Halt::Kind::Exchange) return;
    require(lanes.size() == kWarpSize, "only a whole warp exchanges");
    std::array<void*, kWarpSize> operands;
    for (const Thread& thread : lanes) {
      offers[thread.lane] = thread.offer;
      operands[thread.lane] = thread.operands;
    }
    if (halt.instruction != nullptr) halt.instruction(operands);
  }
}

void runBlock(std::span<Thread> threads) {
  do {
    inOrder((threads.size() + kWarpSize - 1) / kWarpSize, [&](std::size_t warp) {
      const std::span<Thread> rest = threads.subspan(warp * kWarpSize);
      runWarp(rest.first(std::min<std::size_t>(kWarpSize, rest.size())));
    });
  } while (commonHalt(threads).kind == Halt::Kind::Barrier);
}

}  // namespace

void runGrid(dim3 grid, dim3 block, std::size_t sharedBytes, const std::function<void()>& kernel) {
  const std::span<Thread> threads = threadsFor(block);
  runningKernel = &kernel;
  position = {.blockShape = block, .gridShape = grid};
  inOrder(std::size_t{grid.x} * grid.y * grid.z, [&](std::size_t i) {
    position.block = {static_cast<unsigned>(i % grid.x), static_cast<unsigned>(i / grid.x % grid.y),
                      static_cast<unsigned>(i / grid.x / grid.y)};
    renewSharedMemory(sharedBytes);
    runBlock(threads);
  });
}

void waitForBlock(int line) { haltAt({Halt::Kind::Barrier, line}); }

Exchange exchangeInWarp(unsigned mask, std::uint64_t offer, int line) {
  require(mask == 0xFFFFFFFF, "only a whole warp exchanges");
  running->offer = offer;
  haltAt({Halt::Kind::Exchange, line});
  return {running->lane, offers.data()};
}

void gatherInWarp(void* operands, void (*run)(Warp<void> lanes)) {
  running->operands = operands;
  haltAt({Halt::Kind::Exchange, 0, run});
}

void startCopy(void* to, const void* from) {
  requireSharedVector(to);
  require(reinterpret_cast<std::uintptr_t>(from) % 16 == 0, "cp.async reads aligned bytes");
  std::memset(to, 0xFF, 16);
  running->copies.emplace_back(to, from);
}

void finishCopies() {
  for (const auto& [to, from] : running->copies) std::memcpy(to, from, 16);
  running->copies.clear();
}

}  // namespace fermata::emulation
