if(FLOWRUN_FUZZ)
  add_library(fuzz_driver INTERFACE)
  target_link_options(fuzz_driver INTERFACE -fsanitize=fuzzer)
else()
  add_library(fuzz_driver STATIC mutations.cpp)
endif()

# The program fuzz-NAME, and a test fuzz.NAME that runs it for a moment.
function(flowrun_fuzz_target name layer)
  add_executable(fuzz-${name} ${name}.cpp)
  target_link_libraries(fuzz-${name} PRIVATE fuzz_driver flowrun_${layer})
  add_test(NAME fuzz.${name} COMMAND ${FLOWRUN_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py
    $<TARGET_FILE:fuzz-${name}> -seed=1 -runs=5000)
endfunction()

flowrun_fuzz_target(expression ops)
flowrun_fuzz_target(job graph)
add_dependencies(fuzz-job format-modules)
flowrun_fuzz_target(codecs codecs)
flowrun_fuzz_target(tiff formats)
add_dependencies(fuzz-tiff format-modules)
flowrun_fuzz_target(npy formats)
flowrun_fuzz_target(table formats)
