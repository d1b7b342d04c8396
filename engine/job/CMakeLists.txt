find_package(yaml-cpp REQUIRED)
flowrun_layer(job USES flowrun_core PRIVATELY yaml-cpp)
