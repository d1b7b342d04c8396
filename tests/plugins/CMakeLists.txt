# Plugins for tests/jobs/test_plugins.py, each alone in test-plugins/NAME/ of the build tree.
set(examples ${PROJECT_SOURCE_DIR}/plugins/sdk/examples)

function(flowrun_test_plugin name)
  add_library(plugin-${name} MODULE ${ARGN})
  set_target_properties(plugin-${name} PROPERTIES OUTPUT_NAME flowrun-${name} UNITY_BUILD OFF
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins/${name})
endfunction()

# Built against the headers of version 1 as released. Never edit those.
flowrun_test_plugin(rpn ${examples}/rpn.c layout.c)
target_include_directories(plugin-rpn PRIVATE v1)

add_library(abi-layout OBJECT layout.c)
target_link_libraries(abi-layout PRIVATE flowrun_abi)

flowrun_test_plugin(faulty faulty.cpp ${examples}/buffers.cpp)
target_link_libraries(plugin-faulty PRIVATE flowrun_sdk)
set_source_files_properties(${examples}/buffers.cpp PROPERTIES
  COMPILE_DEFINITIONS flowrun_get_plugin=sound_plugin)

# It needs a library that lies where the loader does not look.
add_library(vanished SHARED layout.c)
target_link_libraries(vanished PRIVATE flowrun_abi)
set_target_properties(vanished PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
flowrun_test_plugin(needy ${examples}/rpn.c)
target_link_libraries(plugin-needy PRIVATE flowrun_abi vanished)
target_link_options(plugin-needy PRIVATE LINKER:--no-as-needed)
set_target_properties(plugin-needy PROPERTIES SKIP_BUILD_RPATH ON)

# So that the compiler's warnings and the linters see it.
add_library(skeleton OBJECT ${PROJECT_SOURCE_DIR}/plugins/sdk/skeleton/backend.cpp)
target_link_libraries(skeleton PRIVATE flowrun_sdk)
