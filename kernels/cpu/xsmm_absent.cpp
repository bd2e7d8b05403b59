#include <stdexcept>

#include "kernels/cpu/xsmm.hpp"

namespace fermata::kernels::cpu::xsmm {

int registerColumns() { return 0; }

Kernel kernelFor(const Shape& /*shape*/) { throw std::runtime_error("this build has no libxsmm"); }

}  // namespace fermata::kernels::cpu::xsmm
