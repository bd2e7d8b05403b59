find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/memory_file_system.cpp support/scratch.cpp)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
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
  gtest_discover_tests(${label}_tests DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${label} TIMEOUT 300)
endfunction()

fermata_add_tests(component SOURCES
  checkpoint/faults_test.cpp
  checkpoint/store_test.cpp
  prefetch/prefetch_test.cpp
  schedule/schedule_test.cpp
  schedule/scheduler_test.cpp
  stop/signals_test.cpp
  stop/stop_test.cpp)

add_executable(fit_line ${PROJECT_SOURCE_DIR}/examples/fit_line.cpp)
target_link_libraries(fit_line PRIVATE fermata::fermata)
add_test(NAME Example.FitsALine COMMAND sh -c [[dir=$(mktemp -d) && "$0" "$dir"; rm -r "$dir"]]
                                        $<TARGET_FILE:fit_line>)
set_tests_properties(Example.FitsALine PROPERTIES
  LABELS component PASS_REGULAR_EXPRESSION "^y = 3.000 x . 2.000\n$")

if(NOT FERMATA_BUILD_TRAINER)
  return()
endif()

add_library(trainer_support STATIC support/in_process.cpp support/process.cpp support/toy_task.cpp)
target_link_libraries(trainer_support PUBLIC test_support fermata_trainer)
target_compile_definitions(trainer_support PRIVATE FERMATA_PROGRAM="$<TARGET_FILE:fermata_program>")
add_dependencies(trainer_support fermata_program)

fermata_add_tests(kernels LIBRARIES fermata_kernels SOURCES
  kernels/element_test.cpp
  kernels/operations_test.cpp)

fermata_add_tests(trainer LIBRARIES trainer_support SOURCES
  trainer/cli/options_test.cpp
  trainer/data/batching_test.cpp
  trainer/data/corpus_test.cpp
  trainer/data/vocabulary_test.cpp
  trainer/formats/npz_test.cpp
  trainer/model/transformer_test.cpp
  trainer/train/learning_test.cpp
  trainer/train/publisher_test.cpp
  trainer/train/resume_test.cpp)

fermata_add_tests(allocation LIBRARIES trainer_support SOURCES trainer/model/allocation_test.cpp)

fermata_add_tests(program LIBRARIES trainer_support SOURCES
  program/signals_test.cpp
  program/statuses_test.cpp)

add_executable(sgemm_rate benchmarks/sgemm_rate.cpp)
target_link_libraries(sgemm_rate PRIVATE fermata_kernels Threads::Threads)
