flowrun_layer(ops USES flowrun_ir flowrun_job PRIVATELY flowrun_sdk)
