find_package(GTest REQUIRED)
include(GoogleTest)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR}/examples)

# GoogleTest's headers are most of a test file's cost, so the files of each target are joined.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_library(test_support STATIC support/memory_file_system.cpp support/scratch.cpp)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC fermata::fermata GTest::gmock Threads::Threads)
target_compile_definitions(test_support PRIVATE FERMATA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Tests spend their time in the product, so their own code is compiled quickly.
function(fermata_compile_quickly target)
  if(NOT FERMATA_SANITIZE)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
  elseif(NOT FERMATA_SANITIZE MATCHES "fuzzer")
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  endif()
endfunction()

# Builds NAME_tests, whose tests `ctest -L LABEL` selects. The label is by default the name.
function(fermata_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;LIBRARIES")
  if(NOT arg_LABEL)
    set(arg_LABEL ${name})
  endif()
  add_executable(${name}_tests ${arg_SOURCES})
  target_link_libraries(${name}_tests PRIVATE test_support GTest::gtest_main ${arg_LIBRARIES})
  fermata_compile_quickly(${name}_tests)
  gtest_discover_tests(${name}_tests DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${arg_LABEL} TIMEOUT 300)
endfunction()

# Tests that are compiled once, and linked into a program for each kind of device.
function(fermata_add_suite name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC trainer_support)
  fermata_compile_quickly(${name})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS
     stop/*.cpp prefetch/*.cpp checkpoint/*.cpp schedule/*.cpp workers/*.cpp mirror/*.cpp
     system/manual/*_test.cpp)
fermata_add_tests(component SOURCES ${sources})

# Runs a file of Python tests with some arguments.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
function(fermata_add_script name label file)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${ARGN})
  # It starts programs dozens of times, and ThreadSanitizer would wait a second at each exit.
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 300
                       ENVIRONMENT TSAN_OPTIONS=atexit_sleep_ms=0)
endfunction()

get_directory_property(examples DIRECTORY ${PROJECT_SOURCE_DIR}/examples BUILDSYSTEM_TARGETS)
foreach(example ${examples})
  fermata_add_script(Example.${example} component system/manual/examples_test.py $<TARGET_FILE:${example}>)
endforeach()

fermata_add_script(Layout.FollowsTheDesign component system/layout_test.py)
if(TARGET fermata_program)
  fermata_add_script(Tools.ServeAnyHost component tools/any_host_test.py ${PROJECT_BINARY_DIR})
  if(FERMATA_CURL AND CURL_INCLUDE_DIR)
    fermata_add_script(Notices.StopAnyProgram component notices/notices_test.py ${PROJECT_BINARY_DIR})
    set_tests_properties(Notices.StopAnyProgram PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endif()

if(FERMATA_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(NOT FERMATA_BUILD_TRAINER)
  return()
endif()

add_library(trainer_support STATIC
  support/compressed_text.cpp support/on_device.cpp support/in_process.cpp support/model_rig.cpp
  support/process.cpp support/threaded_ranks.cpp
  support/toy_task.cpp)
target_link_libraries(trainer_support PUBLIC test_support fermata_trainer)
add_dependencies(trainer_support fermata_program)

# A new test of the kernels runs on every device.
file(GLOB sources CONFIGURE_DEPENDS kernels/*_test.cpp)
list(FILTER sources EXCLUDE REGEX "/(cutting|element)_test.cpp$")
fermata_add_suite(every_device_suite ${sources} system/program/preemption_test.cpp
  trainer/marian/marian_test.cpp trainer/train/exact_resume_test.cpp trainer/train/ranks_test.cpp)

fermata_add_tests(cpu LIBRARIES every_device_suite fermata_no_cuda SOURCES
  kernels/cutting_test.cpp kernels/element_test.cpp support/cpu_devices.cpp)
add_test(NAME OpenBlas.ServesWhereLibxsmmCannot
         COMMAND cpu_tests --gtest_filter=*Matmul*:*Attention*:*.AnyThreads*)
set_tests_properties(OpenBlas.ServesWhereLibxsmmCannot PROPERTIES
  LABELS cpu ENVIRONMENT FERMATA_MATRIX_LIBRARY=openblas)

add_library(fuzz_targets STATIC trainer/fuzz/fuzzer.cpp trainer/fuzz/targets.cpp)
target_link_libraries(fuzz_targets PUBLIC trainer_support)
fermata_compile_quickly(fuzz_targets)
if(FERMATA_SANITIZE MATCHES "fuzzer")
  add_executable(fuzzer $<TARGET_OBJECTS:fuzz_targets>)
  target_link_libraries(fuzzer PRIVATE trainer_support fermata_no_cuda -fsanitize=fuzzer)
endif()

# The other tests in trainer/ run on the CPU alone. Those in ranks/ use the trainer's support code.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS trainer/*_test.cpp ranks/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(exact_resume|marian|ranks|allocation|precision|gpu)_test.cpp$")
fermata_add_tests(trainer LIBRARIES fuzz_targets trainer_support fermata_no_cuda SOURCES ${sources})

fermata_add_tests(allocation LIBRARIES trainer_support fermata_no_cuda SOURCES
  trainer/model/allocation_test.cpp)

file(GLOB sources CONFIGURE_DEPENDS system/program/*.cpp tools/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(preemption|gpu_choice)_test.cpp$")
fermata_add_tests(program LIBRARIES trainer_support fermata_no_cuda SOURCES ${sources})

foreach(verdict faulty safe)
  fermata_add_script(Gallery.${verdict} program tools/gallery_test.py $<TARGET_FILE:fermata_program> -k ${verdict})
  set_tests_properties(Gallery.${verdict} PROPERTIES TIMEOUT 1200)
endforeach()

fermata_add_script(Manual.ListingsAndLinks manual system/manual/manual_test.py ${PROJECT_BINARY_DIR} Text)
fermata_add_script(Manual.Commands manual system/manual/manual_test.py ${PROJECT_BINARY_DIR} Commands)
fermata_add_script(Manual.Quickstarts manual system/manual/manual_test.py ${PROJECT_BINARY_DIR} Quickstarts)
if(TARGET MPI::MPI_CXX)
  add_library(mpi_listing OBJECT system/manual/mpi_listing.cpp)
  target_link_libraries(mpi_listing PRIVATE fermata::fermata MPI::MPI_CXX)
endif()

# The benchmarks' own programs, which the sanitizers have no use for.
if(NOT FERMATA_SANITIZE)
  foreach(program matmul_rate prefetch_rate saving_host stream_rate vote_cost)
    add_executable(${program} benchmarks/${program}.cpp)
    target_include_directories(${program} PRIVATE .)
    target_link_libraries(${program} PRIVATE fermata_trainer fermata_no_cuda ${CMAKE_DL_LIBS})
  endforeach()
endif()

if(NOT CUDAToolkit_FOUND)
  return()
endif()

fermata_add_suite(gpu_suite
  kernels/cuda/fp16_test.cpp
  kernels/cuda/instructions_test.cpp
  kernels/cuda/several_gpus_test.cpp
  trainer/model/precision_test.cpp
  trainer/train/gpu_test.cpp)
target_include_directories(gpu_suite SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

fermata_add_suite(real_gpu support/gpu_devices.cpp)
fermata_add_suite(watched_steps benchmarks/watched_steps.cpp)
target_include_directories(watched_steps SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

if(CMAKE_CUDA_COMPILER)
  fermata_add_tests(gpu LABEL cuda LIBRARIES every_device_suite gpu_suite real_gpu fermata_cuda
    SOURCES support/emulation/warp_matrix.cpp kernels/cuda/instructions_probe.cu)
  set_target_properties(gpu_tests PROPERTIES UNITY_BUILD OFF)
  target_compile_options(gpu_tests PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)

  add_executable(gpu_profile benchmarks/gpu_profile.cpp)
  target_link_libraries(gpu_profile PRIVATE watched_steps fermata_cuda)

  if(CMAKE_CUDA_HOST_COMPILER)
    set(host_compiler -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  fermata_add_script(Kernels.StayWithinTheirRegisters cuda kernels/cuda/registers_test.py
                     ${RANDOM123_INCLUDE_DIR} ${CMAKE_CUDA_COMPILER} ${host_compiler})
  set_tests_properties(Kernels.StayWithinTheirRegisters PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endif()

add_subdirectory(support/emulation)
add_executable(fermata_emulated $<TARGET_OBJECTS:fermata_main>)
target_link_libraries(fermata_emulated PRIVATE fermata_trainer fermata_cuda_emulated)

fermata_add_tests(emulated LABEL cuda
  LIBRARIES every_device_suite gpu_suite fermata_cuda_emulated
  SOURCES
  support/emulation/emulation_test.cpp
  kernels/cuda/faults_test.cpp
  kernels/cuda/nccl_ranks_test.cpp
  kernels/cuda/queue_test.cpp
  system/program/gpu_choice_test.cpp
  support/emulated_devices.cpp)
add_dependencies(emulated_tests fermata_emulated)

add_executable(gpu_profile_emulated benchmarks/gpu_profile.cpp)
add_executable(dry_run benchmarks/dry_run.cpp)
foreach(program gpu_profile_emulated dry_run)
  target_link_libraries(${program} PRIVATE watched_steps fermata_cuda_emulated)
endforeach()
fermata_add_script(DryRun.IsWithinItsBudget cuda benchmarks/dry_run_test.py $<TARGET_FILE:dry_run>)

if(NOT FERMATA_SANITIZE) # These are long, and run only kernels that other tests run too.
  fermata_add_script(Emulation.NoticesEachBarrierOrWaitThatIsTakenOut cuda
                     support/emulation/omissions_test.py $<TARGET_FILE:emulated_tests>)
  foreach(order Emulated EmulatedInReverse)
    set(name DemoTask.IsLearnt/${order}Bfloat16)
    fermata_add_script(${name} cuda system/program/demo_task_test.py $<TARGET_FILE:fermata_emulated>)
    set_tests_properties(${name} PROPERTIES TIMEOUT 1800)
  endforeach()
  set_property(TEST ${name} PROPERTY ENVIRONMENT FERMATA_EMULATE=reversed=1)
endif()
