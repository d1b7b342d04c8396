add_library(flowrun_abi INTERFACE)
target_include_directories(flowrun_abi INTERFACE include)

add_library(flowrun_sdk INTERFACE)
target_link_libraries(flowrun_sdk INTERFACE flowrun_abi)
target_compile_features(flowrun_sdk INTERFACE cxx_std_20)

include(CMakePackageConfigHelpers)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/flowrun)
write_basic_package_version_file(${package}/flowrunConfigVersion.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
configure_file(cmake/flowrunConfig.cmake ${package}/flowrunConfig.cmake COPYONLY)

install(DIRECTORY ${package} DESTINATION lib/cmake)
install(DIRECTORY include/flowrun DESTINATION include)
install(DIRECTORY examples skeleton DESTINATION share/flowrun/sdk)

# The same places in the build tree, so that plugins can be built against that too.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/flowrun)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/share/flowrun/sdk SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
