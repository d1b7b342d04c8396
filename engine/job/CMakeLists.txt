find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)  # before version 0.8
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
flowrun_layer(job USES flowrun_core PRIVATELY yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json)
