find_package(Catch2 REQUIRED)

add_library(flowrun_catch INTERFACE)
target_include_directories(flowrun_catch INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/unit)
target_link_libraries(flowrun_catch INTERFACE Catch2::Catch2WithMain)
# Test bodies gain nothing from the optimiser, and it would double the time to build them.
target_compile_options(flowrun_catch INTERFACE -O0)

# A program test-NAME for each folder of unit/, linked to the engine's layer of that name.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
list(REMOVE_ITEM suites support)
foreach(suite IN LISTS suites)
  file(GLOB sources CONFIGURE_DEPENDS unit/${suite}/*.cpp)
  add_executable(test-${suite} ${sources})
  target_link_libraries(test-${suite} PRIVATE flowrun_catch flowrun_${suite})
  add_test(NAME unit.${suite} COMMAND test-${suite})
endforeach()

target_compile_definitions(test-ops PRIVATE FLOWRUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(folder IN ITEMS conformance drivers plugins jobs fuzz)
  add_subdirectory(${folder})
endforeach()
