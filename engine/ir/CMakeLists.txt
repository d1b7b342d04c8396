flowrun_layer(ir USES flowrun_core PRIVATELY flowrun_sdk)
