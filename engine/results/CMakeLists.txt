find_package(nlohmann_json REQUIRED)
flowrun_layer(results USES flowrun_formats PRIVATELY nlohmann_json::nlohmann_json)
