# The kinds of target that flowrun is made of.

# One folder of the engine, as the library flowrun_NAME. It can call only what it USES.
function(flowrun_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;PRIVATELY;EXCEPT")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(REMOVE_ITEM sources ${layer_EXCEPT})
  add_library(flowrun_${name} STATIC ${sources})
  target_include_directories(flowrun_${name} PUBLIC ${PROJECT_SOURCE_DIR}/engine)
  target_link_libraries(flowrun_${name} PUBLIC ${layer_USES} PRIVATE ${layer_PRIVATELY})
endfunction()
