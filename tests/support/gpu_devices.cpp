#include <cstdlib>

#include "kernels/cuda/cuda_backend.hpp"
#include "support/on_device.hpp"

namespace fermata::test {
namespace {

/// Returns an empty string if there is a usable GPU.
std::string whyThereIsNoGpu() {
  try {
    kernels::cuda::open({}, {});
    return "";
  } catch (const kernels::cuda::Unavailable& lack) {
    return lack.what();
  }
}

void skipWithoutGpu() {
  static const std::string lack = whyThereIsNoGpu();
  if (lack.empty()) return;
  if (std::getenv("FERMATA_REQUIRE_GPU") != nullptr) throw std::runtime_error(lack);
  GTEST_SKIP() << lack;
}

}  // namespace

std::vector<DeviceKind> deviceKinds() {
  return {{.name = "Gpu", .prepare = skipWithoutGpu, .stride = 3}};
}

}  // namespace fermata::test
