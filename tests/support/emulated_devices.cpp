#include <cstdlib>

#include "support/emulation/machine.hpp"
#include "support/on_device.hpp"

namespace fermata::test {

std::vector<DeviceKind> deviceKinds() {
  const auto emulated = [](const char* name, int reversed) {
    const auto prepare = [reversed] {
      emulation::reboot({.gpus = 4, .reversed = reversed});
      ::setenv("FERMATA_EMULATE", reversed != 0 ? "reversed=1" : "", 1);
    };
    return DeviceKind{
        .name = name, .program = "tests/fermata_emulated", .prepare = prepare, .stride = 5};
  };
  return {emulated("Emulated", 0), emulated("EmulatedInReverse", 1)};
}

}  // namespace fermata::test
