// This file connects libFuzzer to the target that FERMATA_FUZZ_TARGET names. The last argument is
// the folder of inputs, into which the seeds are put.
#include <cstdint>
#include <cstdlib>
#include <span>

#include "support/scratch.hpp"
#include "trainer/fuzz/targets.hpp"

namespace {

const fermata::test::FuzzTarget& chosenTarget() {
  static const char* const name = std::getenv("FERMATA_FUZZ_TARGET");
  return fermata::test::fuzzTargets().at(name != nullptr ? name : "");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer calls these.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const fermata::Path folder = std::span(*argv, *argc).back();
  if (!std::filesystem::is_directory(folder)) return 0;  // A finding is being run again.
  int number = 0;
  for (const std::string& seed : chosenTarget().seeds())
    fermata::test::overwrite(folder / ("seed-" + std::to_string(++number)), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosenTarget().read({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
