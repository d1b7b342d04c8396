find_package(Boost REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)
flowrun_layer(report USES flowrun_core
  PRIVATELY flowrun_formats Boost::headers nlohmann_json::nlohmann_json PNG::PNG)

file(READ html/page.css page_style)
file(READ html/page.js page_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS html/page.css html/page.js)
configure_file(html/page_assets.hpp.in page_assets.hpp @ONLY)
target_include_directories(flowrun_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
