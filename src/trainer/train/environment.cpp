#include "trainer/train/environment.hpp"

#include <fmt/format.h>

#include "trainer/ranks/rank_group.hpp"

namespace fermata::trainer {

int Environment::deviceCount() const {
  return static_cast<int>(devices.backends.size()) *
         (ranks != nullptr ? ranks->rankInfo().ranks : 1);
}

std::string Environment::describeDevices(kernels::Type precision) const {
  std::string text = backend().kind();
  if (precision == kernels::Type::Bfloat16) text += ", in bfloat16";
  if (devices.backends.size() > 1) text += fmt::format(", {} times", devices.backends.size());
  if (ranks != nullptr) text += fmt::format(", on {} ranks", ranks->rankInfo().ranks);
  return text;
}

}  // namespace fermata::trainer
