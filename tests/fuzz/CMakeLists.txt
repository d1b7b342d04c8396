# A libFuzzer program fuzz-NAME for each NAME.cpp. Other builds only compile them, so they last.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  if(FLOWRUN_FUZZ)
    add_executable(fuzz-${name} ${source})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT ${source})
  endif()

  # It is linked to the layers whose headers it includes, so it builds nothing else.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} layers REGEX "^#include \"[a-z]+/")
  list(TRANSFORM layers REPLACE "^#include \"([a-z]+)/.*" "flowrun_\\1")
  target_link_libraries(fuzz-${name} PRIVATE ${layers})
endforeach()
