#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

struct Resources {
  std::vector<int> cpus = {};          ///< As the kernel numbers them.
  std::vector<std::string> gpus = {};  ///< As CUDA_VISIBLE_DEVICES names them.

  bool operator==(const Resources&) const = default;
};

/// What this process may use. The CPUs are those of its affinity mask, and no more than its
/// cgroup's quota is worth, rounded up. The GPUs are those of CUDA_VISIBLE_DEVICES, or else one for
/// each NVIDIA device that it may open. `root` is where /proc, /sys and /dev are looked for. Any
/// thread may call it.
Resources availableResources(const Path& root = "/");

/// The machine's memory in bytes, or the limit of this process's cgroup if that is less. `root` is
/// as above. Any thread may call it.
std::uint64_t availableMemory(const Path& root = "/");

/// How much of each is wanted.
struct Bundle {
  std::size_t cpus = 0;
  std::size_t gpus = 0;
};

namespace detail {
class Ledger;
}

/// A request for a bundle, and once that is granted, the hold on it. Its end frees or withdraws it.
/// It may outlive its pool. Any thread may call anything, but on one that was moved from.
class Lease {
 public:
  Lease(Lease&& other) noexcept = default;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease();

  /// What it holds now: nothing while it waits, and after `cancel` or a stop.
  std::optional<Resources> held() const;
  /// Waits until it is granted. Gives nothing if `cancel` or a stop comes first.
  std::optional<Resources> wait() const;
  /// Withdraws the request, or frees what it holds.
  void cancel() noexcept;

 private:
  friend class ResourcePool;
  Lease(std::shared_ptr<detail::Ledger> ledger, std::size_t id);

  std::shared_ptr<detail::Ledger> ledger_;
  std::size_t id_;
};

/// Hands out CPUs and GPUs. A bundle is granted whole, in the order of the requests, so a large one
/// is never starved by small ones. A stop ends every lease, granted or waiting, and grants no more.
/// It only keeps the books: `ChildProcess` confines a process. Any thread may call it.
class ResourcePool {
 public:
  /// Throws `InputError` if `capacity` lists anything twice.
  ResourcePool(Resources capacity, const StopToken& stop);

  /// Never waits. Throws `InputError` if the bundle is larger than the capacity.
  [[nodiscard]] Lease request(Bundle bundle);

 private:
  std::shared_ptr<detail::Ledger> ledger_;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
