# Preloaded by tests/jobs, to give the real driver a weakness.
find_package(OpenCL REQUIRED)
add_library(weak-driver MODULE weak_driver.cpp)
target_link_libraries(weak-driver PRIVATE OpenCL::OpenCL ${CMAKE_DL_LIBS})
target_link_options(weak-driver PRIVATE LINKER:--no-as-needed)
set_target_properties(weak-driver PROPERTIES CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins)

# Registered by tests/jobs. It links only where it gets its own libtbb.so.12.
add_library(drivers-tbb SHARED demanding_driver.c)
target_compile_definitions(drivers-tbb PRIVATE OWN_LIBRARY)
set_target_properties(drivers-tbb PROPERTIES OUTPUT_NAME tbb SOVERSION 12)
add_library(demanding-driver MODULE demanding_driver.c)
target_link_libraries(demanding-driver PRIVATE drivers-tbb)
target_link_options(demanding-driver PRIVATE LINKER:-z,now)
set_target_properties(drivers-tbb demanding-driver PROPERTIES C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-drivers)
