find_package(Boost REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
flowrun_layer(cli EXCEPT main.cpp
  USES flowrun_batch
  PRIVATELY flowrun_conformance flowrun_ops Boost::headers CLI11::CLI11
    nlohmann_json::nlohmann_json spdlog::spdlog)

add_executable(flowrun main.cpp)
target_link_libraries(flowrun PRIVATE flowrun_cli)
add_dependencies(flowrun format-modules)
install(TARGETS flowrun DESTINATION bin)

# What `flowrun new` copies.
set(shared ${PROJECT_BINARY_DIR}/share/flowrun)
configure_file(starter.yaml ${shared}/starter.yaml COPYONLY)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/jobs ${shared}/jobs SYMBOLIC)
install(FILES starter.yaml DESTINATION share/flowrun)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/jobs DESTINATION share/flowrun PATTERN results EXCLUDE)
