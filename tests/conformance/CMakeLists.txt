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

# A GPU's skeletons, on a sample of the cases: compiling or simulating them all takes many minutes.
flowrun_conformance_test(gpu-skeletons BACKENDS=opencl-cpu FLOWRUN_OPENCL_SKELETONS=gpu
  "CASES=rowwise float32,iterate float32,scan int32: SUM,sort int32,sort uint16,map float32: a long,counts in many bins,label bool: marks,0.3 apart,watershed uint32,fft float32: real rows,linalg float32: tall,sosfilt float32")

# opencl-gpu itself, on Mesa's software device, which has no float64 and flushes denormals.
if(EXISTS /etc/OpenCL/vendors/rusticl.icd)
  string(JOIN , sample "buffers" "map float32: operations" "map int32: overflow" "reduce bool"
    "reduce float32: large" "scan int32: large" "scatter float32: large" "stencil float32: large"
    "sort float32: positions" "matmul float32: odd" "matmul float32: a batch")
  flowrun_conformance_test(rusticl BACKENDS=opencl-gpu OCL_ICD_VENDORS=rusticl.icd
    RUSTICL_ENABLE=llvmpipe LP_CL=1 RUSTICL_DEVICE_TYPE=gpu "CASES=${sample}")
endif()

find_program(FLOWRUN_OCLGRIND oclgrind)
if(FLOWRUN_OCLGRIND)
  add_test(NAME conformance.oclgrind COMMAND ${FLOWRUN_OCLGRIND} --data-races --check-api
    --max-wgsize 32 $<TARGET_FILE:test-conformance>)
  string(JOIN , sample "reduce uint8" "reduce int8" "scan uint8" "scan uint16" "scan uint32"
    "scatter float32" "stencil int32" "stencil int64" "stencil uint32" "a median of 3" "sort int16"
    "rowwise uint8" "iterate uint8"
    "matmul float32: odd" "matmul float32: accuracy" "label int32" "2 apart" "watershed uint64"
    "fft float32: real rows" "linalg float64: Chol" "sosfilt float32" "fit float64")
  set_tests_properties(conformance.oclgrind PROPERTIES
    ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-cache;BACKENDS=opencl-cpu;SIZES=small;CASES=${sample}"
    FAIL_REGULAR_EXPRESSION "Kernel: |Oclgrind - ")
endif()
