set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Fermata project" CACHE STRING "The packages' Maintainer field")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libfermata-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS "libtbb-dev, libyaml-cpp-dev")
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION
    "The C++20 component: stop flag, prefetcher, scheduler and checkpoint store.")

set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME fermata)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libcurl4, rclone")
if(FERMATA_BUILD_TRAINER)
  set(program_depends libopenblas0-pthread)
endif()
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION
    "A Transformer translation trainer with Marian's options and files, and the manual.")
if(library_type STREQUAL "SHARED_LIBRARY")
  list(APPEND program_depends "libfermata-dev (= ${PROJECT_VERSION})")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/src)
endif()
list(JOIN program_depends ", " CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS)

include(CPack)
