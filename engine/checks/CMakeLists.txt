flowrun_layer(checks USES flowrun_core PRIVATELY flowrun_formats)
# Checks read every element of a result, and at -O2 GCC leaves most of their loops scalar.
target_compile_options(flowrun_checks PRIVATE $<$<CONFIG:Release>:-O3>)
