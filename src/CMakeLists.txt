find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS
     base/*.cpp stop/*.cpp notices/*.cpp prefetch/*.cpp checkpoint/*.cpp schedule/*.cpp workers/*.cpp
     mirror/*.cpp ranks/*.cpp)
add_library(fermata ${sources})
add_library(fermata::fermata ALIAS fermata)
# Releases keep source compatible, not binaries, so each minor version has its own shared library.
set_target_properties(fermata PROPERTIES POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(fermata PUBLIC cxx_std_20)
target_include_directories(fermata PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(fermata SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(fermata PRIVATE TBB::tbb ${yaml_target} Threads::Threads ${CMAKE_DL_LIBS})

# Only libcurl's headers are needed here, since it is loaded when a run asks for notices.
if(FERMATA_CURL STREQUAL "AUTO")
  find_path(CURL_INCLUDE_DIR curl/curl.h)
elseif(FERMATA_CURL)
  find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
endif()
if(FERMATA_CURL AND CURL_INCLUDE_DIR)
  target_include_directories(fermata SYSTEM PRIVATE ${CURL_INCLUDE_DIR})
  target_compile_definitions(fermata PRIVATE FERMATA_HAS_CURL)
elseif(FERMATA_CURL)
  message(NOTICE "Building without preemption notices, which need the headers of libcurl")
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64") # Its code runs only where the processor has AVX2.
  set_source_files_properties(checkpoint/xxh3_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()

if(FERMATA_SANITIZE MATCHES "thread") # The file says why.
  set_source_files_properties(prefetch/task_pool.cpp PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=thread COMPILE_DEFINITIONS FERMATA_ANNOTATE_FOR_TSAN)
endif()
