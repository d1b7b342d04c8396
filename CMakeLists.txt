cmake_minimum_required(VERSION 3.25)
project(flowrun VERSION 1.1.0 LANGUAGES C CXX
  DESCRIPTION "Dataflow engine for lab workstations")

option(FLOWRUN_TESTS "Build the tests" ON)
option(FLOWRUN_WERROR "Treat warnings as errors" OFF)
option(FLOWRUN_FUZZ "Build tests/fuzz with libFuzzer; needs clang" OFF)
set(FLOWRUN_SANITIZE "" CACHE STRING "Sanitizers: address,undefined or thread")

include(cmake/Toolchain.cmake)
include(cmake/Targets.cmake)

add_subdirectory(plugins)
add_subdirectory(engine)
add_subdirectory(packaging)
if(FLOWRUN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
