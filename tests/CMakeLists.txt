find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/memory_file_system.cpp support/scratch.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC fermata::fermata GTest::gmock Threads::Threads)
target_compile_definitions(test_support PRIVATE FERMATA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Builds LABEL_tests, whose tests `ctest -L LABEL` selects.
function(fermata_add_tests label)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${label}_tests ${arg_SOURCES})
  target_link_libraries(${label}_tests PRIVATE test_support GTest::gtest_main ${arg_LIBRARIES})
  if(NOT FERMATA_SANITIZE) # Tests spend their time in the product; this shortens the build.
    target_compile_options(${label}_tests PRIVATE -O1)
  endif()
  gtest_discover_tests(${label}_tests DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${label} TIMEOUT 300)
endfunction()

fermata_add_tests(component SOURCES
  checkpoint/faults_test.cpp
  checkpoint/store_test.cpp
  prefetch/prefetch_test.cpp
  schedule/schedule_test.cpp
  schedule/scheduler_test.cpp
  stop/signals_test.cpp
  stop/stop_test.cpp)
