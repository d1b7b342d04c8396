flowrun_layer(plan USES flowrun_ir flowrun_backend flowrun_kernel)
