# Fermata's tests build these. The folder is also a project of its own, for an installed Fermata.
cmake_minimum_required(VERSION 3.22)
project(fermata_examples LANGUAGES CXX)

option(FERMATA_LIBTORCH "Build the example that needs LibTorch" OFF)

if(NOT TARGET fermata::fermata)
  find_package(fermata 0.1 REQUIRED)
endif()

foreach(example fit_curve own_loop ten_lines)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE fermata::fermata)
endforeach()

if(FERMATA_LIBTORCH)
  find_package(Torch REQUIRED)
  add_executable(libtorch_model libtorch_model.cpp)
  target_link_libraries(libtorch_model PRIVATE fermata::fermata torch)
endif()
