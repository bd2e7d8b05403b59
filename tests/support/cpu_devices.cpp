#include "support/on_device.hpp"

namespace fermata::test {

std::vector<DeviceKind> deviceKinds() {
  return {{"Cpu1", 1}, {.name = "Cpu3", .cpuThreads = 3, .stride = 5}};
}

}  // namespace fermata::test
