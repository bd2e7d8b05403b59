// A host with a large state, for saving_bench.py, and the floors that need no disk writes.
//   saving_host train FOLDER BYTES RANKS   steps until a signal, and prints what each save cost it
//   saving_host load FOLDER BYTES          prints the seconds of a verified load
//   saving_host read FILE BYTES            prints those of the quickest bare read
//   saving_host copy - BYTES               prints those of the quickest copy in memory
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <cstring>
#include <numeric>
#include <thread>

#include "base/number.hpp"
#include "checkpoint/lanes.hpp"
#include "fermata/run.hpp"
#include "support/socket_peers.hpp"

namespace {

using namespace fermata;
using Clock = std::chrono::steady_clock;

struct State {
  explicit State(std::size_t size) : memory(detail::mapMemory(size)), bytes(memory.get(), size) {
    const std::span words(reinterpret_cast<std::uint64_t*>(memory.get()),
                          size / sizeof(std::uint64_t));
    std::iota(words.begin(), words.end(), 0x9E3779B97F4A7C15);
  }
  std::shared_ptr<std::byte> memory;
  std::span<std::byte> bytes;
};

template <class Work>
double secondsOf(const Work& work) {
  const Clock::time_point start = Clock::now();
  work();
  return secondsIn(Clock::now() - start);
}

void say(std::string_view line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

/// A step waits for 20 ms, as it would for a GPU.
int train(const Path& folder, std::size_t size, const Ranks& ranks) {
  const State state(size);
  std::atomic<bool> saved = false;
  bool saving = false;
  const auto save = [&](Draft& draft) {
    draft.stage(fmt::format("state{}", ranks.rank), state.bytes);
    saving = true;
  };
  const auto log = [&](LogLevel /*level*/, std::string_view line) {
    say(line);
    if (line.starts_with("Saved")) saved = true;
  };
  Run run(folder, save, {}, {.stateBytes = size, .ranks = ranks, .log = log});
  double stall = 0;
  for (bool goesOn = true; goesOn;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    state.bytes[0] = static_cast<std::byte>(run.updates());
    const double seconds = secondsOf([&] { goesOn = run.afterUpdate(); });
    if (saving) stall += seconds;
    if (saved.exchange(false) && std::exchange(saving, false))
      say(fmt::format("stall {}", std::exchange(stall, 0)));
    if (run.updates() == 1 && ranks.rank == 0) say("training");
  }
  return run.finish();
}

int trainOnRanks(const Path& folder, std::size_t size, int count) {
  std::deque<test::SocketPeers> peers = test::SocketPeers::connect(count);
  int rank = count - 1;
  while (rank > 0 && ::fork() != 0) --rank;
  for (int other = 0; other < count; ++other) {
    if (other != rank) peers[other].leave();
  }
  const int status = train(folder, size / count, {&peers[rank], rank, count});
  while (::wait(nullptr) > 0) {
  }
  return status;
}

/// Reads with 1 or several threads, with the page cache or without, each time from the storage.
double quickestRead(const Path& path, const State& state) {
  double best = INFINITY;
  for (const int flags : {O_RDONLY, O_RDONLY | O_DIRECT}) {
    for (const int threads : {1, detail::lanesFor({}, true), detail::lanesFor({})}) {
      const Descriptor file(::open(path.c_str(), flags));
      if (file.get() < 0) continue;
      constexpr std::size_t kBlock = 8 << 20;
      const auto readBlock = [&](std::size_t block) {
        const std::size_t size = std::min(kBlock, state.bytes.size() - block * kBlock);
        if (::pread(file.get(), &state.bytes[block * kBlock], size,
                    static_cast<off_t>(block * kBlock)) <= 0)
          throw std::system_error(errno, std::generic_category());
      };
      const std::size_t blocks = (state.bytes.size() + kBlock - 1) / kBlock;
      best = std::min(best,
                      secondsOf([&] { detail::forEachInLanes(blocks, threads, {}, readBlock); }));
      ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
    }
  }
  return best;
}

double quickestCopy(const State& state) {
  const State copy(state.bytes.size());
  double best = INFINITY;
  for (int round = 0; round < 3; ++round) {
    best = std::min(best, secondsOf([&] {
                      std::memcpy(copy.bytes.data(), state.bytes.data(), state.bytes.size());
                    }));
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const Path path = words.at(1);
  const std::size_t size = std::stoull(words.at(2));
  if (words[0] == "train") return trainOnRanks(path, size, std::stoi(words.at(3)));
  const State state(size);
  const auto load = [&] {
    CheckpointStore(path, {}).resume(
        [&](const Generation& saved) { saved.readInto("state0", state.bytes); });
  };
  say(fmt::to_string(words[0] == "load"   ? secondsOf(load)
                     : words[0] == "read" ? quickestRead(path, state)
                                          : quickestCopy(state)));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return exitStatusFor(error);
}
