// This file replaces `xsmm.cpp` in a build without libxsmm.

#include <stdexcept>

#include "kernels/cpu/xsmm.hpp"

namespace fermata::kernels::cpu::xsmm {

int registerColumns() { return 0; }

Kernel kernelFor(const Shape& /*shape*/) { throw std::runtime_error("this build has no libxsmm"); }

}  // namespace fermata::kernels::cpu::xsmm
