# Sets CUDAToolkit_FOUND, and enables the language if nvcc works with this host compiler. A language
# has to be enabled at the top, so that is where this is included.
string(TOUPPER "${FERMATA_CUDA}" cuda_choice)
if(NOT cuda_choice MATCHES "^(AUTO|ON|OFF|TRUE|FALSE|YES|NO|1|0)$")
  message(FATAL_ERROR "FERMATA_CUDA takes ON, OFF or AUTO, not '${FERMATA_CUDA}'")
elseif(NOT FERMATA_CUDA)
  return()
elseif(CUDAToolkit_ROOT AND NOT EXISTS "${CUDAToolkit_ROOT}/bin/nvcc")
  message(FATAL_ERROR "CUDAToolkit_ROOT is '${CUDAToolkit_ROOT}', which has no bin/nvcc")
endif()
find_package(CUDAToolkit 12 QUIET) # Version 12 is the first whose nvcc has C++20.
if(NOT CUDAToolkit_FOUND)
  return()
endif()

# A GPU runs code built for an earlier one with the same major version, so 8.0 covers 8.6 and 8.9.
# The entry for 9.0 also includes PTX, which the driver compiles for a GPU that has no code here.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8) # 12.8 is the first to support Blackwell.
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY None) # Only the programs that want it link it.
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
if(NOT DEFINED ENV{CUDACXX})
  set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(CMAKE_CUDA_COMPILER STREQUAL "NOTFOUND") # The user may have fixed it since the last run.
  unset(CMAKE_CUDA_COMPILER CACHE)
endif()
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2) # Older CMake doesn't know that nvcc has C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
endif()
