# find_package(flowrun): the target flowrun::sdk, and the function flowrun_add_plugin.

if(NOT TARGET flowrun::sdk)
  get_filename_component(flowrun_INCLUDE_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
  add_library(flowrun::sdk INTERFACE IMPORTED)
  target_include_directories(flowrun::sdk INTERFACE "${flowrun_INCLUDE_DIR}")
endif()

# flowrun_add_plugin(NAME SOURCE...) makes the target flowrun-NAME, which builds libflowrun-NAME.so
# from C or C++ and installs it into lib/flowrun.
function(flowrun_add_plugin name)
  set(target flowrun-${name})
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE flowrun::sdk)
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(CMAKE_CXX_COMPILER_LOADED)
    target_compile_features(${target} PRIVATE cxx_std_20)
  endif()
  # The ABI rounds each operation by itself.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off>)
  # A missing symbol is better found now than when flowrun loads the plugin.
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  install(TARGETS ${target} LIBRARY DESTINATION lib/flowrun)
endfunction()
