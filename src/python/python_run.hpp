// Adapts a `Run` to callbacks in Python. Its own threads never take the GIL.

#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "fermata/run.hpp"

namespace fermata::python {

/// An address, a size in bytes, and the index of a CUDA card or -1 for the host.
using Memory = std::tuple<std::uintptr_t, std::size_t, int>;

std::span<std::byte> spanOf(const Memory& memory);
/// Returns null for the host.
DeviceMemory* deviceOf(const Memory& memory);

/// `_core.pyi` has the types of these.
struct Callbacks {
  nanobind::callable save;
  nanobind::callable load;
  nanobind::callable log;
  nanobind::callable agree;
};

/// Every method must be called with the GIL held, and releases it while it works.
class PythonRun final : Peers {
 public:
  PythonRun(Path folder, Callbacks callbacks, RunOptions options);
  ~PythonRun() override;

  bool afterUpdate();
  bool afterOtherWork();
  int finish();
  /// Waits for a background save, and unlocks the store. Only `updates`, `stopRequested` and
  /// `guardExit` may be called afterwards.
  void close();

  std::uint64_t updates() const { return updates_; }
  bool stopRequested() const { return token_.stopRequested(); }
  StopSource& stop();
  /// As `Mirror::select`. It may be called from the `save` callback.
  void select(const std::string& attachment, std::vector<Path> only);
  /// Keeps the limit that `grace` sets on a stop, for the rest of the process's life.
  void guardExit(int status);

 private:
  Ballot agree(const Ballot& mine) override;
  void save(Draft& draft);
  void log(LogLevel level, std::string_view line);
  void passOnLog();
  Run& open();
  template <class Work>
  void withoutGil(const Work& work);

  Callbacks callbacks_;
  std::chrono::milliseconds grace_;
  std::mutex mutex_;
  std::thread::id caller_;  // The thread that is in a method, if there is one.
  std::vector<std::pair<LogLevel, std::string>> lines_;
  StopToken token_;
  std::uint64_t updates_ = 0;
  pid_t process_ = ::getpid();
  std::unique_ptr<Run> run_;
};

}  // namespace fermata::python
