// This file provides small matrix products, whose machine code libxsmm generates for this CPU.

#pragma once

namespace fermata::kernels::cpu::xsmm {

/// Describes a product of row-major matrices completely, except for their addresses.
struct Shape {
  int rows, cols, depth;
  int aStride, bStride, cStride;
  bool transposeA;
  bool accumulate;

  bool operator==(const Shape&) const = default;
};

/// libxsmm is column-major, so `b` comes first.
using Kernel = void (*)(const float* b, const float* a, float* c);

/// Returns how many columns a kernel keeps in registers, which is four vectors. Returns 0 if there
/// are no kernels: without libxsmm or AVX2, or if the process may not execute generated code.
int registerColumns();

/// Returns the kernel for `shape`. Any thread may call this. The kernel lasts as long as the
/// process, and takes one page of memory. Throws `std::runtime_error`.
Kernel kernelFor(const Shape& shape);

}  // namespace fermata::kernels::cpu::xsmm
