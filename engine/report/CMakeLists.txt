find_package(nlohmann_json REQUIRED)
flowrun_layer(report USES flowrun_core PRIVATELY nlohmann_json::nlohmann_json)
