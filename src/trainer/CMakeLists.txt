find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(SENTENCEPIECE REQUIRED sentencepiece)
find_library(SENTENCEPIECE_LIBRARY sentencepiece HINTS ${SENTENCEPIECE_LIBRARY_DIRS} REQUIRED)
find_library(SENTENCEPIECE_TRAIN_LIBRARY sentencepiece_train
             HINTS ${SENTENCEPIECE_LIBRARY_DIRS} REQUIRED)
find_library(LIBDEFLATE_LIBRARY deflate REQUIRED)
find_path(LIBDEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)
find_path(UTF8CPP_INCLUDE_DIR utf8/core.h PATH_SUFFIXES utf8cpp REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(fermata_trainer STATIC ${sources})
fermata_join_sources(fermata_trainer)
target_include_directories(fermata_trainer SYSTEM PRIVATE
  ${SENTENCEPIECE_INCLUDE_DIRS} ${LIBDEFLATE_INCLUDE_DIR} ${UTF8CPP_INCLUDE_DIR})
target_link_libraries(fermata_trainer
  PUBLIC fermata_tools fermata_kernels ZLIB::ZLIB PkgConfig::ZSTD
  PRIVATE PkgConfig::LIBZIP PkgConfig::RE2
          ${SENTENCEPIECE_TRAIN_LIBRARY} ${SENTENCEPIECE_LIBRARY} ${LIBDEFLATE_LIBRARY})

# Sanitized code is slow to optimise, and only a fuzzer spends its time here and not in the kernels.
if(FERMATA_SANITIZE AND NOT FERMATA_SANITIZE MATCHES "fuzzer")
  target_compile_options(fermata_trainer PRIVATE -Og)
endif()

string(TOUPPER "${FERMATA_MPI}" mpi_choice)
if(NOT mpi_choice MATCHES "^(AUTO|ON|OFF|TRUE|FALSE|YES|NO|1|0)$")
  message(FATAL_ERROR "FERMATA_MPI takes ON, OFF or AUTO, not '${FERMATA_MPI}'")
elseif(FERMATA_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3 QUIET COMPONENTS CXX)
  if(MPI_FOUND)
    set_target_properties(MPI::MPI_CXX PROPERTIES IMPORTED_GLOBAL ON) # A test links it too.
    target_compile_definitions(fermata_trainer PUBLIC FERMATA_WITH_MPI)
    target_link_libraries(fermata_trainer PRIVATE MPI::MPI_CXX)
  elseif(mpi_choice STREQUAL "AUTO")
    message(NOTICE "Building without MPI: none of version 3 or later was found")
  else()
    message(FATAL_ERROR "FERMATA_MPI is ${FERMATA_MPI}, but no MPI of version 3 or later was found")
  endif()
endif()

target_compile_definitions(fermata_main PRIVATE FERMATA_WITH_TRAINER)
target_link_libraries(fermata_main PUBLIC fermata_trainer)
target_link_libraries(fermata_program PRIVATE fermata_cuda)

# Pipelines call Marian's programs by these names. They have a folder of their own, so that they
# never hide a real Marian on PATH.
set(FERMATA_MARIAN_NAMES marian marian-decoder marian-scorer marian-vocab)
set(FERMATA_MARIAN_NAMES ${FERMATA_MARIAN_NAMES} PARENT_SCOPE)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/marian)
foreach(name ${FERMATA_MARIAN_NAMES})
  file(CREATE_LINK ../fermata ${PROJECT_BINARY_DIR}/marian/${name} SYMBOLIC)
endforeach()
