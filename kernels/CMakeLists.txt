find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
# Debian and Ubuntu keep each build of OpenBLAS in a folder of its own. Loading the pthread build by
# that path keeps the system's choice of alternative from swapping in another.
find_path(OPENBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas-pthread openblas REQUIRED)
find_library(OPENBLAS_LIBRARY openblas PATH_SUFFIXES openblas-pthread REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp cpu/*.cpp)
list(FILTER sources EXCLUDE REGEX "/xsmm[a-z_]*\\.cpp$") # One of these is chosen below.
add_library(fermata_kernels STATIC ${sources})
target_include_directories(fermata_kernels PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_include_directories(fermata_kernels SYSTEM
  PUBLIC ${RANDOM123_INCLUDE_DIR} PRIVATE ${OPENBLAS_INCLUDE_DIR})
# Random123's SSE types are of no use here, and their headers are slow to compile.
target_compile_definitions(fermata_kernels PUBLIC R123_USE_SSE=0 R123_USE_AES_NI=0)
# These let loops vectorise without letting the compiler reorder or fuse any arithmetic.
target_compile_options(fermata_kernels PRIVATE
  -fopenmp-simd -ffp-contract=off -fno-math-errno -fno-trapping-math)
target_link_libraries(fermata_kernels PUBLIC fermata::fermata PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
cmake_path(GET OPENBLAS_LIBRARY PARENT_PATH openblas_folder)
target_compile_definitions(fermata_kernels PRIVATE FERMATA_OPENBLAS_FOLDER="${openblas_folder}")

# libxsmm 1.17 is for x86-64 only, and later ones have another generator.
find_path(XSMM_INCLUDE_DIR libxsmm_generator.h PATH_SUFFIXES libxsmm)
find_library(XSMM_GENERATOR_LIBRARY xsmmgen)
if(XSMM_INCLUDE_DIR AND XSMM_GENERATOR_LIBRARY AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  include(CheckCXXSymbolExists)
  set(CMAKE_REQUIRED_INCLUDES ${XSMM_INCLUDE_DIR})
  set(CMAKE_REQUIRED_LIBRARIES ${XSMM_GENERATOR_LIBRARY})
  check_cxx_symbol_exists(libxsmm_sgemm_descriptor_init libxsmm_generator.h XSMM_FITS)
  unset(CMAKE_REQUIRED_INCLUDES)
  unset(CMAKE_REQUIRED_LIBRARIES)
endif()
add_library(fermata_no_xsmm OBJECT EXCLUDE_FROM_ALL cpu/xsmm_absent.cpp)
target_include_directories(fermata_no_xsmm PRIVATE ${PROJECT_SOURCE_DIR})
if(XSMM_FITS)
  target_sources(fermata_kernels PRIVATE cpu/xsmm.cpp)
  target_include_directories(fermata_kernels SYSTEM PRIVATE ${XSMM_INCLUDE_DIR})
  target_link_libraries(fermata_kernels PRIVATE ${XSMM_GENERATOR_LIBRARY})
else()
  message(NOTICE "libxsmm 1.17 was not found, so OpenBLAS will multiply on the CPU, more slowly")
  target_sources(fermata_kernels PRIVATE $<TARGET_OBJECTS:fermata_no_xsmm>)
endif()

add_subdirectory(cuda)
