flowrun_layer(ops USES flowrun_ir flowrun_job flowrun_formats PRIVATELY flowrun_sdk)
# GCC takes the alternatives that a moved Value does not hold for uninitialised.
target_compile_options(flowrun_ops PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
