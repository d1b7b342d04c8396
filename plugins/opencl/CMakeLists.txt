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
  PUBLIC flowrun_sdk OpenCL::OpenCL
  PRIVATE fmt::fmt Threads::Threads ${FLOWRUN_XXHASH} ${CMAKE_DL_LIBS})

foreach(kind gpu cpu)
  add_library(flowrun-opencl-${kind} MODULE plugin.cpp)
  target_compile_definitions(flowrun-opencl-${kind}
    PRIVATE FLOWRUN_DEVICE_KIND=${kind} FLOWRUN_PLUGIN_NAME="opencl-${kind}")
  target_link_libraries(flowrun-opencl-${kind} PRIVATE flowrun_opencl)
  install(TARGETS flowrun-opencl-${kind} LIBRARY DESTINATION lib/flowrun)
endforeach()
