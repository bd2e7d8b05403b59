#include "trainer/parallel/devices.hpp"

#include <fmt/format.h>

#include "fermata/errors.hpp"

namespace fermata::trainer {

void MissingGpu::refuseCpuFallback(const std::string& lastDevice) const {
  const bool hadGpu = !lastDevice.empty() && !lastDevice.starts_with("CPU");
  if (asked.empty() && !hadGpu && !isThere) return;
  const std::string wish = !asked.empty() ? "--devices asks for " + asked
                           : hadGpu       ? fmt::format("the run has trained on '{}'", lastDevice)
                                          : "this machine has a GPU";
  const std::string message = fmt::format("{}, but {}; {}", wish, cause, kWayToTheCpu);
  if (hadGpu || isThere) throw std::runtime_error(message);
  throw InputError(message);
}

std::string Devices::describe(kernels::Type precision, int ranks) const {
  std::string text = backends[0]->kind();
  if (precision == kernels::Type::Bfloat16) text += ", in bfloat16";
  if (backends.size() > 1) text += fmt::format(", {} times", backends.size());
  if (ranks > 1) text += fmt::format(", on {} ranks", ranks);
  return text;
}

}  // namespace fermata::trainer
