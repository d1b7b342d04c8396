find_package(Threads REQUIRED)
flowrun_layer(checks USES flowrun_core PRIVATELY Threads::Threads)
# Checks read every element of a result, and at -O2 GCC leaves most of their loops scalar.
target_compile_options(flowrun_checks PRIVATE $<$<CONFIG:Release>:-O3>)
