find_package(fmt REQUIRED GLOBAL)
flowrun_layer(core USES flowrun_abi fmt::fmt PRIVATELY ${CMAKE_DL_LIBS})
set_source_files_properties(machine.cpp PROPERTIES
  COMPILE_DEFINITIONS FLOWRUN_VERSION="${PROJECT_VERSION}")
