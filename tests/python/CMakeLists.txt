# scripts/test-python builds this target, and runs the tests here with pytest.
add_custom_target(python_package DEPENDS fermata_python fermata_program)

if(CUDAToolkit_FOUND)
  add_library(cuda_driver SHARED cuda_driver.cpp)
  target_include_directories(cuda_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(cuda_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  add_dependencies(python_package cuda_driver)
endif()
