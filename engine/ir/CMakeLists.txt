flowrun_layer(ir USES flowrun_core)
