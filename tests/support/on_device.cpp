#include "support/on_device.hpp"

namespace fermata::test {

std::vector<DeviceKind> inBfloat16(const std::vector<DeviceKind>& kinds) {
  std::vector<DeviceKind> gpus;
  for (DeviceKind kind : kinds) {
    kind.name += "Bfloat16";
    kind.precision = kernels::Type::Bfloat16;
    if (kind.cpuThreads == 0) gpus.push_back(kind);
  }
  return gpus;
}

std::vector<DeviceKind> inEachPrecision(std::vector<DeviceKind> kinds) {
  for (const DeviceKind& kind : inBfloat16(kinds)) kinds.push_back(kind);
  return kinds;
}

std::string OnDevice::device() {
  return " --devices 0 --cpu-threads " + std::to_string(GetParam().cpuThreads) + precision();
}

std::string OnDevice::precision() {
  return inBfloat16() ? " --fp16 --dim-emb 32 --transformer-heads 1 " : " ";
}

void OnDevice::expectNoFallback(const Path& folder) {
  if (IsSkipped()) return;
  int runs = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.path().string().ends_with(".progress.yml")) continue;
    ++runs;
    EXPECT_EQ(slurp(entry.path()).find("in bfloat16") != std::string::npos, inBfloat16())
        << entry.path();
  }
  EXPECT_GT(runs, 0);
}

}  // namespace fermata::test
