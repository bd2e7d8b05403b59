// This file configures an emulation of CUDA that only tests use. The back end's own sources run
// against a fake runtime, cuBLAS, cuBLASLt and NCCL, behind NVIDIA's headers. Where CUDA leaves
// behaviour unspecified, the emulation picks what is most likely to expose a bug. Only one host
// thread at a time runs inside it.

#pragma once

#include <cstdint>
#include <mutex>

namespace fermata::emulation {

inline constexpr std::int64_t kNever = -1;

/// Describes the emulated machine. A process starts with the settings in FERMATA_EMULATE, such as
/// "gpus=2 reversed=1".
struct Machine {
  std::int64_t gpus = 1;
  std::int64_t driver = 99'000;   ///< The driver's CUDA version, or 0 for no driver.
  std::int64_t cublas = 1;        ///< This is 0 if cuBLAS isn't installed.
  std::int64_t nccl = 2'27'00;    ///< NCCL's version, or 0 if it isn't installed.
  std::int64_t kernelImages = 1;  ///< This is 0 for a GPU that the build has no kernels for.
  std::int64_t capability = 90;
  std::int64_t compiledFor = 90;  ///< The compute capability that the kernels were built for.
  std::int64_t memory = std::int64_t{8} << 30;

  /// Normally the oldest stream that can run goes first, and blocks, warps and lanes run in
  /// increasing order. This setting reverses all four orders.
  std::int64_t reversed = 0;

  /// In a dry run all work is counted and checked, but none is done, and device memory takes no
  /// space on the host.
  std::int64_t dry = 0;

  std::int64_t failedCall = kNever;   ///< This call of the runtime or cuBLAS returns an error.
  std::int64_t hangingCall = kNever;  ///< This call never returns, nor does any after it.
  /// This kernel or product faults when it runs. All later calls fail, as CUDA's do.
  std::int64_t faultingKernel = kNever;
  /// After this NCCL group, no stream is ever reported as empty, until NCCL is aborted.
  std::int64_t stallingGroup = kNever;

  // These are faults of NCCL between ranks.
  /// This GPU joins no communicator, and its transfers don't move. No error is reported.
  std::int64_t stalledGpu = kNever;
  std::int64_t brokenGpu = kNever;  ///< This GPU's transfers don't move, and it reports an error.
  /// This group stays in progress, as one does whose connections can't be made.
  std::int64_t unconnectedGroup = kNever;
  /// This call that makes an id, joins, sends or receives returns an error.
  std::int64_t failedRankCall = kNever;
};

/// Counts what has happened so far. `Machine` refers to calls and kernels by these numbers.
struct Counts {
  std::int64_t calls = 0;
  std::int64_t kernels = 0;   ///< Kernels and products that have run.
  std::int64_t queued = 0;    ///< Kernels, products, fills and copies that have yet to run.
  std::int64_t products = 0;  ///< Products that have been queued.
  std::int64_t launches = 0;  ///< Kernels and fills that have been queued.
  std::int64_t drains = 0;    ///< Waits that have left the device with nothing to do.
  /// Live allocations, streams, events and handles. None may outlive `main`.
  std::int64_t resources = 0;
  bool faulted = false;
  std::int64_t groups = 0;
  bool stalled = false;
  std::int64_t rankGroups = 0;  ///< Groups of transfers between ranks, once for each GPU.
  std::int64_t rankCalls = 0;
  std::int64_t stalledPolls = 0;  ///< How often a fault between ranks has held something up.
  /// One bit for each GPU that was selected, since CUDA creates a context there.
  std::int64_t selectedGpus = 0;
};

Machine& machine();
Counts& counts();
/// Returns the calling thread's current device.
int& currentDevice();

/// Returns the lock that is held during each call of the runtime or cuBLAS.
std::unique_lock<std::recursive_mutex> lockMachine();

/// Resets the emulation to what a new process on `next` would find. All resources must have been
/// freed.
void reboot(const Machine& next = {});

/// Whether FERMATA_EMULATE_OMIT names this barrier or wait, as in "sums.cu:31". The kernels then
/// run without it, to see whether a test notices.
bool isOmitted(const char* file, int line);

/// Aborts if `condition` is false. It is for mistakes to which a real GPU would respond with wrong
/// results, a hang, or no error at all.
void require(bool condition, const char* rule);

}  // namespace fermata::emulation
