# fermata_cuda_emulated takes the place of fermata_cuda: the same host code and kernels, on a
# stand-in for CUDA.
find_package(Boost CONFIG REQUIRED COMPONENTS context)

file(CONFIGURE OUTPUT kernels_as_cpp.cpp CONTENT [[
#include "support/emulation/device_code.hpp"
#include "@PROJECT_BINARY_DIR@/kernels/cuda/all_kernels.cu" // NOLINT(bugprone-suspicious-include)
#include "kernels/cuda/instructions_probe.cu" // NOLINT(bugprone-suspicious-include)
]])
set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels_as_cpp.cpp)
# Kernels read memory as vectors of any type, which a card allows only at aligned addresses.
set(options -Wno-unknown-pragmas -fno-strict-aliasing)
if(NOT FERMATA_SANITIZE)
  list(APPEND options -O2 -fsanitize=alignment -fsanitize-undefined-trap-on-error)
endif()
set_source_files_properties(${kernels} PROPERTIES
  COMPILE_OPTIONS "${options}" SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "_test.cpp$")
add_library(emulation OBJECT ${sources} ${kernels})
target_include_directories(emulation PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(emulation SYSTEM PRIVATE ${OPENBLAS_INCLUDE_DIR})
target_link_libraries(emulation PUBLIC fermata_cuda_host Boost::context ${OPENBLAS_LIBRARY})

add_library(fermata_cuda_emulated INTERFACE)
target_link_libraries(fermata_cuda_emulated INTERFACE
  $<TARGET_OBJECTS:fermata_cuda_host> $<TARGET_OBJECTS:emulation> emulation)
target_link_options(fermata_cuda_emulated INTERFACE
  LINKER:--wrap=dlopen LINKER:--export-dynamic-symbol=cublas* LINKER:--export-dynamic-symbol=nccl*)
