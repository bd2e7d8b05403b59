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
  int cpuThreads = 0;               ///< 0 for GPU 0.
  std::string program = "fermata";  ///< In the build folder.
  /// Runs before each test, and may skip it.
  std::function<void()> prepare = [] {};
  /// Long tests take one case in this many, unless FERMATA_THOROUGH is set.
  int stride = 1;
  kernels::Type precision = kernels::Type::Float32;
};

inline std::ostream& operator<<(std::ostream& out, const DeviceKind& kind) {
  return out << kind.name;
}

/// One suite serves every back end. Each test program defines this for its own.
std::vector<DeviceKind> deviceKinds();
/// The GPUs among them, in bfloat16.
std::vector<DeviceKind> inBfloat16(const std::vector<DeviceKind>& kinds);
/// Both.
std::vector<DeviceKind> inEachPrecision(std::vector<DeviceKind> kinds);

class OnDevice : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override { GetParam().prepare(); }

  static bool onCpu() { return GetParam().cpuThreads > 0; }
  static int stride() { return std::getenv("FERMATA_THOROUGH") != nullptr ? 1 : GetParam().stride; }
  static bool inBfloat16() { return GetParam().precision == kernels::Type::Bfloat16; }
  /// The options that select it, with a space at each end.
  static std::string device();
  /// Only those for the precision. For bfloat16 they widen the toy task's model, which that needs.
  static std::string precision();
  /// That there are runs under `folder`, and that all were saved from the test's precision.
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
