# One body of code, linked twice: the plugins differ only in the devices that they list.
find_package(OpenCL REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_library(FLOWRUN_XXHASH xxhash REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
add_library(flowrun_opencl STATIC ${sources})
target_include_directories(flowrun_opencl PUBLIC .)
target_compile_definitions(flowrun_opencl PRIVATE FLOWRUN_VERSION="${PROJECT_VERSION}")
target_link_libraries(flowrun_opencl
  PUBLIC flowrun_abi OpenCL::OpenCL
  PRIVATE fmt::fmt Threads::Threads ${FLOWRUN_XXHASH} ${CMAKE_DL_LIBS})
