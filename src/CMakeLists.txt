find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(fermata
  checkpoint/checksum.cpp
  checkpoint/draft.cpp
  checkpoint/file_system.cpp
  checkpoint/generation.cpp
  checkpoint/layout.cpp
  checkpoint/manifest.cpp
  checkpoint/posix_file_system.cpp
  checkpoint/posix_lock.cpp
  checkpoint/store.cpp
  checkpoint/stream.cpp
  checkpoint/verification.cpp
  prefetch/prefetch.cpp
  prefetch/task_pool.cpp
  schedule/assembly.cpp
  schedule/progress.cpp
  schedule/schedule.cpp
  schedule/scheduler.cpp
  schedule/writer.cpp
  stop/errors.cpp
  stop/exit_guard.cpp
  stop/signals.cpp
  stop/stop.cpp
  stop/stop_file.cpp
  stop/triggers.cpp
  stop/wakeup.cpp
  workers/capacity.cpp
  workers/child.cpp
  workers/keeper.cpp
  workers/process_tree.cpp
  workers/resource_pool.cpp
  workers/worker_group.cpp)
add_library(fermata::fermata ALIAS fermata)
# Releases keep source compatible, not binaries, so each minor version has its own shared library.
set_target_properties(fermata PROPERTIES POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(fermata PUBLIC cxx_std_20)
target_include_directories(fermata PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(fermata SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(fermata PRIVATE TBB::tbb ${yaml_target} Threads::Threads)

if(FERMATA_SANITIZE MATCHES "thread") # The file says why.
  set_source_files_properties(prefetch/task_pool.cpp PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=thread COMPILE_DEFINITIONS FERMATA_ANNOTATE_FOR_TSAN)
endif()
