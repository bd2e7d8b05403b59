// This file lets one suite of tests run on each kind of device, and in each precision.

#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "kernels/matrix.hpp"
#include "support/scratch.hpp"

namespace fermata::test {

struct DeviceKind {
  std::string name;
  int cpuThreads = 0;               ///< If this is 0, the test runs on GPU 0.
  std::string program = "fermata";  ///< This path is relative to the build folder.
  /// Runs before each test, and may skip it.
  std::function<void()> prepare = [] {};
  /// Long tests take one case in this many, unless FERMATA_THOROUGH is set.
  int stride = 1;
  kernels::Type precision = kernels::Type::Float32;
};

inline std::ostream& operator<<(std::ostream& out, const DeviceKind& kind) {
  return out << kind.name;
}

/// Returns the devices to test. Each test program defines this function for its own back end.
std::vector<DeviceKind> deviceKinds();
/// Returns the GPUs among `kinds`, set to bfloat16.
std::vector<DeviceKind> inBfloat16(const std::vector<DeviceKind>& kinds);
/// Returns `kinds`, followed by their GPUs in bfloat16.
std::vector<DeviceKind> inEachPrecision(std::vector<DeviceKind> kinds);

class OnDevice : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override { GetParam().prepare(); }

  static bool onCpu() { return GetParam().cpuThreads > 0; }
  static int stride() { return std::getenv("FERMATA_THOROUGH") != nullptr ? 1 : GetParam().stride; }
  static bool inBfloat16() { return GetParam().precision == kernels::Type::Bfloat16; }
  /// Returns the options that select the device and the precision, with a space at each end.
  static std::string device();
  /// Returns only the options for the precision. For bfloat16 they also widen the toy task's model,
  /// which is otherwise too narrow.
  static std::string precision();
  /// Checks that there are runs under `folder`, and that all of them used the test's precision.
  static void expectNoFallback(const Path& folder);
};

#define FERMATA_ON_KINDS(Suite, kinds)                        \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(kinds), \
                           [](const auto& kind) { return kind.param.name; })
#define FERMATA_ON_EACH_DEVICE(Suite) FERMATA_ON_KINDS(Suite, test::deviceKinds())
#define FERMATA_IN_EACH_PRECISION(Suite) \
  FERMATA_ON_KINDS(Suite, test::inEachPrecision(test::deviceKinds()))
#define FERMATA_IN_BFLOAT16(Suite) FERMATA_ON_KINDS(Suite, test::inBfloat16(test::deviceKinds()))

}  // namespace fermata::test
