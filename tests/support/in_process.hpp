// This file runs the trainer inside the test's process, where a test can act before any operation.

#pragma once

#include <functional>
#include <memory>
#include <string>

#include "fermata/rank_group.hpp"
#include "fermata/scheduler.hpp"
#include "kernels/backend.hpp"
#include "support/toy_task.hpp"
#include "trainer/commands/settings.hpp"

namespace fermata::trainer {
/// Reads the arguments of train or decode, as `main` would.
Config readOptions(Words words);
}  // namespace fermata::trainer

namespace fermata::test {

/// Wraps a back end, and shows each operation to `onLaunch` before it runs.
class WatchedBackend : public kernels::Backend {
 public:
  explicit WatchedBackend(std::unique_ptr<kernels::Backend> inner) : inner_(std::move(inner)) {}
  /// Wraps a new CPU back end.
  WatchedBackend(int threads, const StopToken& stop);

  std::string kind() const override { return inner_->kind(); }
  std::size_t capacity() const override { return inner_->capacity(); }
  std::string whyNotBfloat16(const kernels::LayerSizes& sizes) const override {
    return inner_->whyNotBfloat16(sizes);
  }
  bool needsSegments() const override { return inner_->needsSegments(); }
  void* allocate(std::size_t bytes) override;
  void release(void* memory) noexcept override { inner_->release(memory); }
  void upload(Bytes from, void* to) override { inner_->upload(from, to); }
  void read(const void* from, std::size_t bytes, const kernels::ChunkVisitor& visit) override {
    inner_->read(from, bytes, visit);
  }
  DeviceMemory* deviceMemory() override { return inner_->deviceMemory(); }
  void launch(const kernels::Operation& operation) override;
  void addOnHost(std::span<float> sum, std::span<const float> addend) override {
    inner_->addOnHost(sum, addend);
  }

  std::function<void(const kernels::Operation&)> onLaunch;
  int allocations = 0;
  bool poisons = true;  ///< Whether new memory is filled with NaN.

 private:
  std::unique_ptr<kernels::Backend> inner_;
};

/// Runs the trainer as `main` does, but in this process.
struct InProcess {
  Outcome run(const Arguments& arguments);
  Outcome run(const Arguments& arguments, StopSource& stop, RankGroup& ranks);

  std::function<void(const kernels::Operation&, StopSource&)> onLaunch;
  FileSystem* files = &FileSystem::posix();
  std::string log;                ///< Each run appends its log to this.
  std::size_t watchedDevice = 0;  ///< `onLaunch` sees the launches of this device only.
};

/// Returns a hook for `onLaunch` that acts just before the `n`th launch of an `Op`, counting from
/// 0.
template <class Op>
auto beforeLaunch(int n, const std::function<void(StopSource&)>& action) {
  return [n, action](const kernels::Operation& op, StopSource& stop) mutable {
    if (std::holds_alternative<Op>(op) && n-- == 0) action(stop);
  };
}

/// Returns a hook that requests a stop at that moment.
template <class Op>
auto stopBefore(int n) {
  return beforeLaunch<Op>(n, [](StopSource& stop) { stop.requestStop(); });
}

}  // namespace fermata::test
