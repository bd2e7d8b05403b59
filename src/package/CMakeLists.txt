# What `cmake --install` puts where, and the two Debian packages that `cpack` makes of it: the
# component ("library"), and the trainer with the manual ("program"). An installed tree may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(TARGETS fermata EXPORT fermata-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/fermata TYPE INCLUDE)

get_target_property(library_type fermata TYPE)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/fermata)
install(EXPORT fermata-targets NAMESPACE fermata:: DESTINATION ${cmake_folder})
configure_package_config_file(fermata-config.cmake.in fermata-config.cmake
                              INSTALL_DESTINATION ${cmake_folder})
# A program that was written against one release builds against every later one.
write_basic_package_version_file(fermata-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/fermata-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/fermata-config-version.cmake DESTINATION ${cmake_folder})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pc_to_prefix)
cmake_path(APPEND pc_libdir [[${prefix}]] ${CMAKE_INSTALL_LIBDIR}) # Either may be absolute.
cmake_path(APPEND pc_includedir [[${prefix}]] ${CMAKE_INSTALL_INCLUDEDIR})
set(pc_requires Requires.private)
if(library_type STREQUAL "STATIC_LIBRARY")
  set(pc_requires Requires)
endif()
configure_file(fermata.pc.in fermata.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/fermata.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# These keep their places relative to each other, for the manual's links.
set(data_folder ${CMAKE_INSTALL_DATADIR}/fermata)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples DESTINATION ${data_folder}
        PATTERN __pycache__ EXCLUDE)

if(TARGET fermata_program)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
  # Libraries outside the system's folders must still be found.
  set_target_properties(fermata_program PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  if(library_type STREQUAL "SHARED_LIBRARY")
    cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
               OUTPUT_VARIABLE bin_to_lib)
    set_property(TARGET fermata_program APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
  else()
    # Or CMake would pad the built program's path with an empty entry: the working directory.
    set_target_properties(fermata_program PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  endif()
  # Without the trainer, the program is installed only on request, since it would replace one that
  # has the trainer.
  if(NOT FERMATA_BUILD_TRAINER)
    set(on_request EXCLUDE_FROM_ALL)
  endif()
  install(TARGETS fermata_program ${on_request})
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_BINDIR
             BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBEXECDIR}/fermata/marian OUTPUT_VARIABLE links_to_bin)
  foreach(name ${FERMATA_MARIAN_NAMES})
    file(CREATE_LINK ${links_to_bin}/fermata ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/fermata/marian)
  endforeach()
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/docs
          DESTINATION ${data_folder} ${on_request})
  install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
                ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md DESTINATION ${data_folder} ${on_request})
  install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/make_numbers.py
          DESTINATION ${data_folder}/scripts ${on_request})
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(debian.cmake)
endif()
