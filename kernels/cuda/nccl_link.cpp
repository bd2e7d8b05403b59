// This file copies arrays between the GPUs of several ranks with NCCL, in such a way that a stop
// can end any wait.
//
// The communicators are non-blocking, so no call of NCCL waits for another rank. A transfer is a
// kernel that spins until its peer answers, and CUDA calls such as cudaFree wait for every kernel.
// Any thread may therefore be stuck when a stop comes, and a thread of its own aborts NCCL.

#include "kernels/cuda/cuda_backend.hpp"

#if __has_include(<nccl.h>)

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <fstream>
#include <mutex>
#include <thread>
#include <utility>

#include "fermata/errors.hpp"
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/gpu.hpp"
#include "kernels/cuda/nccl_library.hpp"

namespace fermata::kernels::cuda {
namespace {

/// NCCL tells machines apart by these two texts.
std::string nameOfMachine() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return host.data() + (" " + boot);
}

/// Earlier releases launch a group in the calling thread, where no abort can reach it, or keep it
/// in that thread's own storage, which is gone when a stop has ended the thread.
void requireRecentNccl(const Library& library) {
  constexpr int kOldestNccl = 2'27'00;
  decltype(ncclGetVersion)* const getVersion = library["ncclGetVersion"];
  if (int version = 0; getVersion(&version) != ncclSuccess || version < kOldestNccl)
    throw Unavailable("NCCL is older than 2.27");
}

class NcclLink final : public RankLink {
 public:
  explicit NcclLink(std::span<Backend* const> backends)
      : stop_(dynamic_cast<Gpu&>(*backends[0]).stop()), ending_(stop_) {
    requireRecentNccl(nccl_.library);
    for (Backend* backend : backends) {
      Gpu& gpu = dynamic_cast<Gpu&>(*backend);
      gpu.device().enter();
      gpus_.push_back(&gpu);
      ends_.emplace_back(gpu);
    }
    watchdog_ = std::thread([this] { watch(); });
  }

  ~NcclLink() override {
    abandon();
    watchdog_.join();
    abortAll(comms_);
    for (End& end : ends_) {
      end.gpu.device().enterToCleanUp();
      end.queue.stream().drain();
    }
  }

  std::vector<std::string> cards() override {
    std::vector<std::string> names;
    for (const End& end : ends_) {
      const cudaDeviceProp card = end.gpu.device().properties();
      names.push_back(nameOfMachine());
      for (const int number : {card.pciDomainID, card.pciBusID, card.pciDeviceID})
        names.back() += " " + std::to_string(number);
    }
    return names;
  }

  std::string newId() override {
    ncclUniqueId id{};
    check(uniqueId_(&id));
    return {id.internal, sizeof id.internal};
  }

  void connect(const std::string& id, std::size_t first, std::size_t devices) override {
    first_ = first;
    comms_.resize(ends_.size());  // NCCL's own thread may use their addresses after the call.
    ncclUniqueId unique{};
    id.copy(unique.internal, sizeof unique.internal);
    callInGroup(ends_.size(), [&](std::size_t local) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      // NCCL takes the GPU from the calling thread.
      if (cudaSetDevice(ends_[local].gpu.device().number()) != cudaSuccess)
        return ncclUnhandledCudaError;
      return initRank_(&comms_[local], static_cast<int>(devices), unique,
                       static_cast<int>(first + local), &config);
    });
    warmUp(devices);
  }

  void followBackends() override {
    for (End& end : ends_) {
      end.gpu.device().enter();
      end.queue.stream().follow(end.gpu.stream());
    }
  }

  void copy(std::span<const PeerCopy> copies) override {
    callInGroup(copies.size(), [&](std::size_t number) {
      const auto& [sender, from, receiver, to, size] = copies[number];
      ncclResult_t result = ncclSuccess;
      if (isLocal(sender)) {
        result = nccl_.send(from, size, ncclFloat, static_cast<int>(receiver),
                            comms_[sender - first_], ends_[sender - first_].queue.stream().get());
      }
      if (isLocal(receiver) && !isError(result)) {
        result =
            nccl_.receive(to, size, ncclFloat, static_cast<int>(sender), comms_[receiver - first_],
                          ends_[receiver - first_].queue.stream().get());
      }
      return result;
    });
  }

  void add(std::size_t device, const DropAndAdd& sum) override {
    End& end = ends_[device - first_];
    end.gpu.device().enter();
    run(end.queue, sum);
  }

  // An aborted transfer empties its stream too, so the state is asked for after the streams.
  void await() override {
    pollUntil([&] {
      bool empty = true;
      for (End& end : ends_) {
        end.gpu.device().enter();
        empty = end.queue.stream().isEmpty() && empty;
      }
      return isReady() && empty;
    });
    const std::lock_guard lock(mutex_);
    busy_ = false;
  }

  void abandon() noexcept override { ending_.requestStop(); }

 private:
  /// One of this process's GPUs.
  struct End {
    explicit End(Gpu& of) : gpu(of), queue(of.device()) {}

    Gpu& gpu;
    Queue queue;
    Buffer<float> warmUp;
  };

  static bool isError(ncclResult_t result) {
    return result != ncclSuccess && result != ncclInProgress;
  }
  bool isLocal(std::size_t device) const {
    return device >= first_ && device < first_ + ends_.size();
  }

  /// NCCL connects two GPUs at their first transfer, and CUDA loads a kernel at its first launch.
  /// Both are slow, and a fault in them is best found before the first step.
  void warmUp(std::size_t devices) {
    std::vector<PeerCopy> copies;
    for (std::size_t own = first_; isLocal(own); ++own) {
      End& end = ends_[own - first_];
      end.warmUp = {end.gpu, devices};
      float* floats = end.warmUp.data();
      end.gpu.launch(Zero{floats, devices});
      end.gpu.launch(sumInto({floats, 1, 1}, {floats, 1, 1}));
    }
    const auto at = [&](std::size_t device, std::size_t index) {
      return isLocal(device) ? ends_[device - first_].warmUp.data() + index : nullptr;
    };
    for (std::size_t own = first_; isLocal(own); ++own) {
      for (std::size_t other = 0; other < devices; ++other) {
        if (other != own) copies.push_back({own, at(own, own), other, at(other, own), 1});
        if (!isLocal(other)) copies.push_back({other, nullptr, own, at(own, other), 1});
      }
    }
    followBackends();
    copy(copies);
    await();
  }

  /// Makes `count` calls as one group. It returns once NCCL has queued them, since nothing else may
  /// be put on their streams until then.
  template <class Call>
  void callInGroup(std::size_t count, const Call& call) {
    // These come first, since only the watchdog's abort may free a thread that holds one.
    const auto memory = lockMemory(gpus_);
    std::unique_lock lock(mutex_);
    ending_.token().throwIfStopped();
    busy_ = true;
    ncclResult_t result = nccl_.groupStart();
    if (!isError(result)) {
      for (std::size_t number = 0; number < count && !isError(result); ++number)
        result = call(number);
      const ncclResult_t ended = nccl_.groupEnd();
      if (!isError(result)) result = ended;
    }
    lock.unlock();
    check(result);
    pollUntil([&] { return isReady(); });
  }

  /// Whether NCCL has finished the last calls. It throws if anything has gone wrong since.
  bool isReady() {
    std::unique_lock lock(mutex_);
    ending_.token().throwIfStopped();
    ncclResult_t worst = ncclSuccess;
    for (ncclComm_t comm : comms_) {
      ncclResult_t state = ncclSuccess;
      if (const ncclResult_t asked = nccl_.asyncError(comm, &state); isError(asked)) state = asked;
      if (!isError(worst) && state != ncclSuccess) worst = state;
    }
    lock.unlock();
    check(worst);
    return worst == ncclSuccess;
  }

  /// A long wait sleeps for a small share of its length, which leaves the core to other threads.
  template <class Done>
  static void pollUntil(const Done& done) {
    using Clock = std::chrono::steady_clock;
    constexpr Clock::duration kSpin = std::chrono::milliseconds(2);
    const Clock::time_point start = Clock::now();
    while (!done()) {
      const Clock::duration waited = Clock::now() - start;
      waited < kSpin ? std::this_thread::yield()
                     : std::this_thread::sleep_for(std::min(waited / 128, kSpin));
    }
  }

  void check(ncclResult_t result) {
    if (!isError(result)) return;
    abandon();
    // A rank that stops closes its connections, and that may show here before its stop does.
    if (!stop_.sleepFor(std::chrono::seconds(1))) throw Stopped();
    throw Halted(std::string("NCCL failed between the ranks: ") + nccl_.explain(result) +
                 "; NCCL_DEBUG=WARN in the environment tells why, and --no-nccl does without");
  }

  /// An idle link is left alone, because closing it is slow and would compete with the save.
  void watch() {
    while (!ending_.token().stopRequested()) {
      try {
        static_cast<void>(ending_.token().sleepFor(std::chrono::hours(1)));
      } catch (const std::system_error&) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    }
    std::vector<ncclComm_t> taken;
    {
      const std::lock_guard lock(mutex_);
      if (busy_) taken.swap(comms_);
    }
    abortAll(taken);
  }

  /// Unlike ncclCommDestroy, this needs no rank to finish its transfers. Its result is of no use:
  /// the link is over either way, and the save that may follow must not fail because of it.
  void abortAll(const std::vector<ncclComm_t>& comms) const {
    for (ncclComm_t comm : comms) {
      if (comm != nullptr) static_cast<void>(nccl_.abort(comm));
    }
  }

  NcclLibrary nccl_;
  decltype(ncclGetUniqueId)* uniqueId_ = nccl_.library["ncclGetUniqueId"];
  decltype(ncclCommInitRankConfig)* initRank_ = nccl_.library["ncclCommInitRankConfig"];
  StopToken stop_;
  StopSource ending_;
  std::vector<Gpu*> gpus_;
  std::deque<End> ends_;
  std::size_t first_ = 0;

  std::mutex mutex_;  // No call of NCCL may overlap the abort. It guards the two members below.
  std::vector<ncclComm_t> comms_;
  bool busy_ = false;
  std::thread watchdog_;
};

}  // namespace

std::unique_ptr<RankLink> makeNcclLink(std::span<Backend* const> gpus) {
  return std::make_unique<NcclLink>(gpus);
}

}  // namespace fermata::kernels::cuda

#else

std::unique_ptr<fermata::kernels::RankLink> fermata::kernels::cuda::makeNcclLink(
    std::span<Backend* const> /*gpus*/) {
  throw Unavailable("this program was built without NCCL");
}

#endif
