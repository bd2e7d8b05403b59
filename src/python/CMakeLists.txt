# The extension module of the Python package. The build folder's python/ can be put on PYTHONPATH.
if(NOT TARGET fermata_program)
  message(FATAL_ERROR "The Python package brings the fermata command, which needs fmt, spdlog and libzip")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/fermata)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "") # Our warnings are not for nanobind's files.
nanobind_add_module(fermata_python NB_STATIC NB_SUPPRESS_WARNINGS
                    cuda_memory.cpp loader_worker.cpp module.cpp python_run.cpp)
target_compile_options(fermata_python PRIVATE ${cxx_options})
target_compile_definitions(fermata_python PRIVATE FERMATA_VERSION="${PROJECT_VERSION}")
target_include_directories(fermata_python PRIVATE ..)
target_link_libraries(fermata_python PRIVATE fermata::fermata ${CMAKE_DL_LIBS})
# Only the stop flag and the store are used, so the module needn't load oneTBB beside PyTorch's threads.
target_link_options(fermata_python PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL)
set_target_properties(fermata_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  set_target_properties(fermata_python fermata_program PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS fermata_python fermata_program LIBRARY DESTINATION fermata RUNTIME DESTINATION fermata/bin)
else()
  file(MAKE_DIRECTORY ${package}/bin ${package}/lightning ${package}/transformers)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/fermata ${package}/bin/fermata SYMBOLIC)
  file(GLOB_RECURSE files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fermata CONFIGURE_DEPENDS fermata/*.py)
  foreach(file ${files})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fermata/${file} ${package}/${file} SYMBOLIC)
  endforeach()
endif()
