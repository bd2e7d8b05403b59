// This file lets one function compile for both the CPU and the GPU.

#pragma once

/// Marks a function that all back ends share. It must be inlined, or loops over it won't vectorise.
#ifdef __CUDACC__
#define FERMATA_ELEMENT __host__ __device__ __forceinline__
#else
#define FERMATA_ELEMENT [[gnu::always_inline]] inline
#endif
