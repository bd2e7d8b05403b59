find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS
     base/*.cpp stop/*.cpp prefetch/*.cpp checkpoint/*.cpp schedule/*.cpp workers/*.cpp ranks/*.cpp)
add_library(fermata ${sources})
add_library(fermata::fermata ALIAS fermata)
# Releases keep source compatible, not binaries, so each minor version has its own shared library.
set_target_properties(fermata PROPERTIES POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(fermata PUBLIC cxx_std_20)
target_include_directories(fermata PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(fermata SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(fermata PRIVATE TBB::tbb ${yaml_target} Threads::Threads)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64") # Its code runs only where the processor has AVX2.
  set_source_files_properties(checkpoint/xxh3_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()

if(FERMATA_SANITIZE MATCHES "thread") # The file says why.
  set_source_files_properties(prefetch/task_pool.cpp PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=thread COMPILE_DEFINITIONS FERMATA_ANNOTATE_FOR_TSAN)
endif()
