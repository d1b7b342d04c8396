# One body of code, linked twice: the plugins differ only in the devices that they list.
find_package(OpenCL REQUIRED)
find_package(TBB REQUIRED)
find_package(fmt REQUIRED)
find_library(FLOWRUN_XXHASH xxhash REQUIRED)

set(kernel_folder ${PROJECT_SOURCE_DIR}/kernels)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernels.inc)
file(GLOB kernels CONFIGURE_DEPENDS ${kernel_folder}/*.cl)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${kernel_folder} -DOUTPUT=${embedded}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_kernels.cmake
  DEPENDS ${kernels} embed_kernels.cmake
  COMMENT "Embedding the OpenCL kernels")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
add_library(flowrun_opencl STATIC ${sources} ${embedded})
target_include_directories(flowrun_opencl PUBLIC . PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(flowrun_opencl PRIVATE FLOWRUN_VERSION="${PROJECT_VERSION}")
target_link_libraries(flowrun_opencl
  PUBLIC flowrun_sdk OpenCL::OpenCL
  PRIVATE fmt::fmt TBB::tbb ${FLOWRUN_XXHASH} ${CMAKE_DL_LIBS})

add_library(opencl-isolation MODULE isolation.c)
set_target_properties(opencl-isolation PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)
add_dependencies(flowrun_opencl opencl-isolation)
install(TARGETS opencl-isolation LIBRARY DESTINATION lib/flowrun)

foreach(kind gpu cpu)
  add_library(flowrun-opencl-${kind} MODULE plugin.cpp)
  target_compile_definitions(flowrun-opencl-${kind}
    PRIVATE FLOWRUN_DEVICE_KIND=${kind} FLOWRUN_PLUGIN_NAME="opencl-${kind}")
  target_link_libraries(flowrun-opencl-${kind} PRIVATE flowrun_opencl)
  install(TARGETS flowrun-opencl-${kind} LIBRARY DESTINATION lib/flowrun)
endforeach()
