#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "fermata/resources.hpp"

namespace fermata {
namespace {

template <class Unit>
void requireDistinct(const std::vector<Unit>& units, const char* kind) {
  if (std::set(units.begin(), units.end()).size() < units.size())
    throw InputError(std::string("the capacity lists a ") + kind + " twice");
}

void requireCapacity(std::size_t wanted, std::size_t capacity, const char* kind) {
  if (wanted <= capacity) return;
  throw InputError("a lease of " + std::to_string(wanted) + " " + kind + (wanted == 1 ? "" : "s") +
                   " can never be granted, since the capacity is " + std::to_string(capacity));
}

}  // namespace

/// Holds the current requests. The free resources are computed from them, so nothing can be lost or
/// freed twice.
class detail::LeaseTable {
 public:
  LeaseTable(Resources capacity, StopToken stop)
      : capacity_(std::move(capacity)), stop_(std::move(stop)) {
    requireDistinct(capacity_.cpus, "CPU");
    requireDistinct(capacity_.gpus, "GPU");
  }

  std::size_t add(Bundle bundle) {
    requireCapacity(bundle.cpus, capacity_.cpus.size(), "CPU");
    requireCapacity(bundle.gpus, capacity_.gpus.size(), "GPU");
    const std::lock_guard lock(mutex_);
    requests_[nextId_].bundle = bundle;
    grant();
    return nextId_++;
  }

  void remove(std::size_t id) {
    const std::lock_guard lock(mutex_);
    const auto entry = requests_.extract(id);
    if (entry && entry.mapped().settled) entry.mapped().settled->requestStop();
    grant();
  }

  std::optional<Resources> held(std::size_t id) {
    const std::lock_guard lock(mutex_);
    const auto found = requests_.find(id);
    return found == requests_.end() || stop_.stopRequested() ? std::nullopt : found->second.held;
  }

  void await(std::size_t id) {
    std::unique_lock lock(mutex_);
    const auto found = requests_.find(id);
    if (found == requests_.end() || found->second.held) return;
    std::optional<StopSource>& settled = found->second.settled;
    const StopToken token = (settled ? *settled : settled.emplace(stop_)).token();
    lock.unlock();
    while (token.sleepFor(std::chrono::hours(1))) {
    }
  }

 private:
  struct Request {
    Bundle bundle;
    std::optional<Resources> held;
    std::optional<StopSource> settled;  // It wakes waiting threads, and costs a descriptor.
  };

  Resources remainder() const {
    Resources left = capacity_;
    for (const auto& [id, request] : requests_) {
      if (!request.held) break;
      for (const int cpu : request.held->cpus) std::erase(left.cpus, cpu);
      for (const std::string& gpu : request.held->gpus) std::erase(left.gpus, gpu);
    }
    return left;
  }

  void grant() {
    for (auto& [id, request] : requests_) {
      if (request.held) continue;
      Resources left = remainder();
      if (request.bundle.cpus > left.cpus.size() || request.bundle.gpus > left.gpus.size()) return;
      left.cpus.resize(request.bundle.cpus);
      left.gpus.resize(request.bundle.gpus);
      request.held = std::move(left);
      if (request.settled) request.settled->requestStop();
      request.settled.reset();
    }
  }

  const Resources capacity_;
  const StopToken stop_;
  std::mutex mutex_;
  std::map<std::size_t, Request> requests_;  // Granted requests come before all that wait.
  std::size_t nextId_ = 0;
};

Lease::Lease(std::shared_ptr<detail::LeaseTable> table, std::size_t id)
    : table_(std::move(table)), id_(id) {}

Lease& Lease::operator=(Lease&& other) noexcept {
  if (this == &other) return *this;
  cancel();
  table_ = std::move(other.table_);
  id_ = other.id_;
  return *this;
}

Lease::~Lease() { cancel(); }

std::optional<Resources> Lease::held() const { return table_->held(id_); }

std::optional<Resources> Lease::wait() const {
  table_->await(id_);
  return held();
}

void Lease::cancel() noexcept {
  if (table_) table_->remove(id_);
}

ResourcePool::ResourcePool(Resources capacity, const StopToken& stop)
    : table_(std::make_shared<detail::LeaseTable>(std::move(capacity), stop)) {}

Lease ResourcePool::request(Bundle bundle) { return {table_, table_->add(bundle)}; }

}  // namespace fermata
