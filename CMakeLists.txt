cmake_minimum_required(VERSION 3.22)
project(fermata VERSION 0.1.0 LANGUAGES CXX)

option(FERMATA_BUILD_TRAINER "Build the translation trainer" ${PROJECT_IS_TOP_LEVEL})
option(FERMATA_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(FERMATA_WERROR "Treat compiler warnings as errors" OFF)
set(FERMATA_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER "")
  endif()
endif()

# Options structs are meant to be filled in part, by designated initializers.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  add_compile_options(-Wno-restrict) # GCC 12 reports an overlap in every "literal" + std::string.
endif()
if(FERMATA_WERROR)
  add_compile_options(-Werror)
endif()
if(FERMATA_SANITIZE)
  add_compile_options(-fsanitize=${FERMATA_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FERMATA_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(TBB REQUIRED)
find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp) # Before 0.8, the target has no namespace.
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

add_subdirectory(src)
if(FERMATA_BUILD_TRAINER)
  add_subdirectory(kernels)
  add_subdirectory(src/trainer)
endif()
if(FERMATA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
