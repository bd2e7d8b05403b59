# The `fermata` program, with the commands that serve any job. The trainer adds its own to it.
if(FERMATA_BUILD_TRAINER)
  set(need REQUIRED)
endif()
find_package(fmt QUIET ${need})
find_package(spdlog QUIET ${need})
find_package(PkgConfig QUIET ${need})
if(PKG_CONFIG_FOUND)
  pkg_check_modules(LIBZIP QUIET ${need} IMPORTED_TARGET GLOBAL libzip)
endif()
if(NOT fmt_FOUND OR NOT spdlog_FOUND OR NOT LIBZIP_FOUND)
  message(NOTICE "Building without fermata drill, run and status, which need fmt, spdlog and libzip")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ../cli/*.cpp *.cpp)
add_library(fermata_tools STATIC ${sources})
fermata_join_sources(fermata_tools)
target_include_directories(fermata_tools PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(fermata_tools PUBLIC FERMATA_VERSION="${PROJECT_VERSION}")
target_link_libraries(fermata_tools PUBLIC fermata::fermata fmt::fmt ${yaml_target}
                      PRIVATE spdlog::spdlog PkgConfig::LIBZIP)

add_library(fermata_main OBJECT ../main.cpp) # The tests link it with an emulated GPU too.
target_link_libraries(fermata_main PUBLIC fermata_tools)

add_executable(fermata_program)
target_link_libraries(fermata_program PRIVATE fermata_main)
set_target_properties(fermata_program PROPERTIES
  OUTPUT_NAME fermata RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
