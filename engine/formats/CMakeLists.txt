find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(tiff REQUIRED IMPORTED_TARGET libtiff-4>=4.5 libdeflate)
pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5>=1.10.7 libdeflate)

file(GLOB module_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  tiff/*.cpp hdf5/*.cpp)
flowrun_layer(formats USES flowrun_core PRIVATELY PNG::PNG Threads::Threads ${CMAKE_DL_LIBS}
  EXCEPT ${module_sources})

# These libraries take milliseconds to load, so each sits in a module that is loaded on first use.
foreach(format tiff hdf5)
  set(sources ${module_sources})
  list(FILTER sources INCLUDE REGEX "^${format}/")
  add_library(format-${format} MODULE ${sources})
  set_target_properties(format-${format} PROPERTIES PREFIX "")
  target_link_libraries(format-${format} PRIVATE flowrun_formats PkgConfig::${format})
  target_link_options(format-${format} PRIVATE LINKER:--as-needed)
  install(TARGETS format-${format} LIBRARY DESTINATION lib/flowrun)
endforeach()
add_custom_target(format-modules DEPENDS format-tiff format-hdf5)
