# A program that uses the trainer links one of these, or the tests' emulated back end. fermata_cuda
# is the real one if there is an nvcc that works. fermata_no_cuda says that there is none.
add_library(fermata_cuda INTERFACE)
add_library(fermata_no_cuda OBJECT absent.cpp)
target_link_libraries(fermata_no_cuda PUBLIC fermata_kernels)

function(leave_cuda_out reason)
  if(cuda_choice STREQUAL "AUTO")
    message(NOTICE "Building without the GPU back end: ${reason}")
  elseif(FERMATA_CUDA)
    message(FATAL_ERROR "FERMATA_CUDA is ${FERMATA_CUDA}, but ${reason}")
  endif()
  target_link_libraries(fermata_cuda INTERFACE $<TARGET_OBJECTS:fermata_no_cuda>)
  add_dependencies(fermata_cuda fermata_no_cuda)
endfunction()

if(NOT CUDAToolkit_FOUND)
  leave_cuda_out("no CUDA Toolkit of version 12 or later was found")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/absent\\.cpp$")
add_library(fermata_cuda_host OBJECT ${sources})
target_include_directories(fermata_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR)
  target_include_directories(fermata_cuda_host SYSTEM PUBLIC ${NCCL_INCLUDE_DIR})
else()
  message(NOTICE "Building without NCCL, since there is no nccl.h: GPUs share through the host")
endif()
target_link_libraries(fermata_cuda_host PUBLIC fermata_kernels ${CMAKE_DL_LIBS})

# nvcc spends most of its time on headers, once for each architecture, so it gets a single file.
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cu)
list(TRANSFORM kernels REPLACE ".+" "#include \"kernels/cuda/\\0\"\n")
string(JOIN "" all_kernels ${kernels})
file(CONFIGURE OUTPUT all_kernels.cu CONTENT "${all_kernels}")

if(NOT CMAKE_CUDA_COMPILER)
  leave_cuda_out("$ENV{CUDACXX} is switched off, or can't build a test program. \
CUDAHOSTCXX in the environment gives it another compiler")
  return()
endif()

message(NOTICE "Building the GPU back end with ${CMAKE_CUDA_COMPILER} ${CMAKE_CUDA_COMPILER_VERSION}")
add_library(fermata_cuda_kernels OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_kernels.cu)
target_link_libraries(fermata_cuda_kernels PRIVATE fermata_cuda_host)
target_compile_options(fermata_cuda_kernels PRIVATE
  --expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers --threads=2)
if(FERMATA_WERROR)
  target_compile_options(fermata_cuda_kernels PRIVATE --Werror=all-warnings -Xcompiler=-Werror)
endif()

# The static runtime loads the driver at its first call. cuBLAS is looked for in the toolkit too.
target_link_libraries(fermata_cuda INTERFACE
  $<TARGET_OBJECTS:fermata_cuda_host> $<TARGET_OBJECTS:fermata_cuda_kernels>
  fermata_kernels CUDA::cudart_static ${CMAKE_DL_LIBS})
target_link_options(fermata_cuda INTERFACE "LINKER:-rpath,${CUDAToolkit_LIBRARY_DIR}")
