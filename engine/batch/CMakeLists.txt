find_package(Boost REQUIRED)
find_package(nlohmann_json REQUIRED)
flowrun_layer(batch USES flowrun_graph flowrun_kernel flowrun_report flowrun_results flowrun_run
  PRIVATELY Boost::headers nlohmann_json::nlohmann_json)
