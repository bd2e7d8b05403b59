#pragma once

#include <cstdint>
#include <mutex>

// An emulation of CUDA, for tests alone: the back end's own sources run against a stand-in runtime,
// cuBLAS, cuBLASLt and NCCL, behind NVIDIA's headers. Whatever CUDA leaves open is settled against
// the program. Host threads take turns in it.
namespace fermata::emulation {

inline constexpr std::int64_t kNever = -1;

/// A process starts with what FERMATA_EMULATE says, as in "gpus=2 reversed=1".
struct Machine {
  std::int64_t gpus = 1;
  std::int64_t driver = 99'000;   ///< The CUDA version that it serves. 0 for no driver.
  std::int64_t cublas = 1;        ///< 0 if it isn't installed.
  std::int64_t nccl = 1;          ///< The same.
  std::int64_t kernelImages = 1;  ///< 0 for a card that the build doesn't cover.
  std::int64_t capability = 90;
  std::int64_t compiledFor = 90;  ///< The capability of the kernels that the card is given.
  std::int64_t memory = std::int64_t{8} << 30;

  /// Of the streams that can go on, the oldest does, and blocks, warps and lanes run in rising
  /// order. This turns all four around.
  std::int64_t reversed = 0;

  /// In a dry run all work is counted and checked, but none is done, and device memory takes no
  /// room.
  std::int64_t dry = 0;

  std::int64_t failedCall = kNever;   ///< This call of the runtime or cuBLAS returns an error.
  std::int64_t hangingCall = kNever;  ///< This one never returns, nor does any after it.
  /// This kernel or product faults when it runs. All later calls fail, as CUDA's do.
  std::int64_t faultingKernel = kNever;
  /// After this group of NCCL's, no stream is ever found empty, until NCCL is aborted.
  std::int64_t stallingGroup = kNever;
};

/// Calls and kernels are numbered by these.
struct Counts {
  std::int64_t calls = 0;
  std::int64_t kernels = 0;   ///< That have run.
  std::int64_t queued = 0;    ///< Kernels, products, fills and copies that have yet to run.
  std::int64_t products = 0;  ///< That have been queued.
  std::int64_t launches = 0;  ///< The same for kernels and fills.
  std::int64_t drains = 0;    ///< Waits that have left the device with nothing to do.
  std::int64_t resources =
      0;  ///< Allocations, streams, events and handles. None may outlive `main`.
  bool faulted = false;
  std::int64_t groups = 0;
  bool stalled = false;
  std::int64_t selectedGpus = 0;  ///< A bit for each, since CUDA makes a context there.
};

Machine& machine();
Counts& counts();
/// The calling thread's.
int& currentDevice();

/// Held for the whole of a call of the runtime or cuBLAS.
std::unique_lock<std::recursive_mutex> takeTurn();

/// As a new process on `next` would find things. All resources must have been freed.
void reboot(const Machine& next = {});

/// Whether FERMATA_EMULATE_OMIT names this barrier or wait, as in "sums.cu:31". The kernels then
/// run without it, to see whether a test notices.
bool isOmitted(const char* file, int line);

/// Aborts on what a real GPU would answer with wrong results, a hang or silence.
void require(bool condition, const char* rule);

}  // namespace fermata::emulation
