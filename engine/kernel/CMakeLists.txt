find_library(FLOWRUN_XXHASH xxhash REQUIRED)
flowrun_layer(kernel USES flowrun_backend flowrun_ir flowrun_checks flowrun_report PRIVATELY flowrun_sdk ${FLOWRUN_XXHASH})
