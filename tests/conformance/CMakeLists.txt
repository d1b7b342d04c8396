add_executable(test-conformance backends_test.cpp)
target_link_libraries(test-conformance PRIVATE flowrun_catch flowrun_conformance)

# The test conformance.NAME, with these settings of the environment.
function(flowrun_conformance_test name)
  add_test(NAME conformance.${name} COMMAND test-conformance)
  set_tests_properties(conformance.${name} PROPERTIES
    ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache;${ARGN}")
endfunction()

flowrun_conformance_test(eigen BACKENDS=eigen)
flowrun_conformance_test(eigen-avx2 BACKENDS=eigen GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F)
flowrun_conformance_test(eigen-baseline BACKENDS=eigen GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2)
flowrun_conformance_test(opencl-cpu BACKENDS=opencl-cpu)
