# Preloaded by tests/jobs, to give the real driver a weakness.
find_package(OpenCL REQUIRED)
add_library(weak-driver MODULE weak_driver.cpp)
target_link_libraries(weak-driver PRIVATE OpenCL::OpenCL ${CMAKE_DL_LIBS})
target_link_options(weak-driver PRIVATE LINKER:--no-as-needed)
set_target_properties(weak-driver PROPERTIES CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins)
