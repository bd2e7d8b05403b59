// This file lets a C++ compiler build the kernels, by defining the built-ins of nvcc that they use.
// It must be included before anything else.

#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are CUDA's.

#define FERMATA_SHARED(name, ...)                \
  static std::type_identity_t<__VA_ARGS__> name; \
  static std::uint64_t name##LastBlock = 0;      \
  fermata::emulation::declareShared(&(name), sizeof(name), name##LastBlock)
#define __launch_bounds__(...)

#include <cuda_runtime_api.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "support/emulation/machine.hpp"
#include "support/emulation/runtime.hpp"
#include "support/emulation/shared_memory.hpp"
#include "support/emulation/threads.hpp"

inline constexpr const uint3& threadIdx = fermata::emulation::position.thread;
inline constexpr const uint3& blockIdx = fermata::emulation::position.block;
inline constexpr const dim3& blockDim = fermata::emulation::position.blockShape;
inline constexpr const dim3& gridDim = fermata::emulation::position.gridShape;

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (!fermata::emulation::isOmitted(file, line)) fermata::emulation::waitForBlock(line);
}

inline void __syncwarp(int line = __builtin_LINE()) {
  fermata::emulation::exchangeInWarp(0xFFFFFFFF, 0, line);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance, int line = __builtin_LINE()) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  const auto [lane, offers] = fermata::emulation::exchangeInWarp(mask, bits, line);
  std::memcpy(&value, &offers[lane ^ distance], sizeof value);
  return value;
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float __fdividef(float a, float b) { return std::abs(b) > 0x1p126F ? 0 * a : a / b; }

template <class... Parameters>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Parameters&... arguments) {
  return fermata::emulation::launchKernel(*config, reinterpret_cast<const void*>(kernel),
                                          [=] { kernel(arguments...); });
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#include "support/emulation/emulated_instructions.hpp"
