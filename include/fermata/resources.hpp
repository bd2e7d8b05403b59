// Finds the CPUs, GPUs and memory that a process may use, and leases CPUs and GPUs to its workers.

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
  std::vector<int> cpus = {};          ///< The kernel's numbers for the CPUs.
  std::vector<std::string> gpus = {};  ///< The names of the GPUs, as in CUDA_VISIBLE_DEVICES.

  bool operator==(const Resources&) const = default;
};

/// Returns what this process may use. The CPUs are those of its affinity mask, but no more than its
/// cgroup's quota, rounded up. The GPUs are those of CUDA_VISIBLE_DEVICES, or else one for each
/// NVIDIA device that it may open. It looks for /proc, /sys and /dev under `root`. Any thread may
/// call it.
Resources availableResources(const Path& root = "/");

/// Returns the machine's memory in bytes, or the limit of this process's cgroup if that is less. It
/// looks for /proc and /sys under `root`. Any thread may call it.
std::uint64_t availableMemory(const Path& root = "/");

/// Returns how many more bytes this process could take now, without swapping and within the limits
/// of its cgroups. The page cache counts as free. `root` and threads are as above.
std::uint64_t freeMemory(const Path& root = "/");

/// The numbers of CPUs and GPUs that a request asks for.
struct Bundle {
  std::size_t cpus = 0;
  std::size_t gpus = 0;
};

namespace detail {
class LeaseTable;
}

/// A request for a bundle, which holds the resources once it is granted. Destroying it frees them,
/// or withdraws the request. It may outlive its pool. Any thread may call any method, unless the
/// lease has been moved from.
class Lease {
 public:
  Lease(Lease&& other) noexcept = default;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease();

  /// Returns what the lease holds now. That is nothing while it waits, and after `cancel` or a
  /// stop.
  std::optional<Resources> held() const;
  /// Waits until the lease is granted. Returns nothing if `cancel` or a stop comes first.
  std::optional<Resources> wait() const;
  /// Withdraws the request, or frees what it holds.
  void cancel() noexcept;

 private:
  friend class ResourcePool;
  Lease(std::shared_ptr<detail::LeaseTable> table, std::size_t id);

  std::shared_ptr<detail::LeaseTable> table_;
  std::size_t id_;
};

/// Leases out CPUs and GPUs. Bundles are granted whole and in the order of the requests, so small
/// ones never starve a large one. A stop ends every lease, granted or waiting, and no more are
/// granted. The pool only records who holds what: use `ChildProcess` to confine a process. Any
/// thread may call it.
class ResourcePool {
 public:
  /// Throws `InputError` if `capacity` lists anything twice.
  ResourcePool(Resources capacity, const StopToken& stop);

  /// Never waits. Throws `InputError` if the bundle is larger than the capacity.
  [[nodiscard]] Lease request(Bundle bundle);

 private:
  std::shared_ptr<detail::LeaseTable> table_;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
