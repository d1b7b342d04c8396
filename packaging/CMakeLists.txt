# What an installation holds besides programs, and the two packages that CPack makes of it.

set(schema ${PROJECT_BINARY_DIR}/share/flowrun/job.schema.json)
add_custom_command(OUTPUT ${schema} COMMAND flowrun schema > ${schema} DEPENDS flowrun VERBATIM)
add_custom_target(job-schema ALL DEPENDS ${schema})

install(FILES ${schema} DESTINATION share/flowrun)
install(FILES flowrun.1 DESTINATION share/man/man1)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME flowrun)
install(FILES ../LICENSE DESTINATION share/doc/flowrun RENAME copyright)
install(FILES ../README.md DESTINATION share/doc/flowrun)
install(DIRECTORY ../docs DESTINATION share/doc/flowrun)

# Part of the archive alone; see the file.
add_library(no-jbig SHARED no_jbig.c)
set_target_properties(no-jbig PROPERTIES C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_FILE_NAME flowrun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The flowrun authors <maintainers@flowrun.example>" CACHE STRING
  "The maintainer that the .deb names")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "dataflow engine for array jobs on a GPU or the CPU")
set(CPACK_PACKAGE_DESCRIPTION [[
flowrun runs YAML jobs of NumPy-style expressions and OpenCL kernels on an
OpenCL GPU, an OpenCL CPU device or its own native backend. It checks the
results before it publishes them, and reports where each stage ran.

A GPU also needs its vendor's OpenCL driver.]])
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/complete_package.cmake)
set(CPACK_FLOWRUN_NO_JBIG ${CMAKE_CURRENT_BINARY_DIR}/libno-jbig.so)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd, oclgrind")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, cmake, g++, slurm-client")
include(CPack)
