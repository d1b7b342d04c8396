find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
flowrun_layer(job USES flowrun_core PRIVATELY yaml-cpp nlohmann_json::nlohmann_json)
