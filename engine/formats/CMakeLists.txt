find_package(BZip2 REQUIRED)
find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)
find_package(TBB REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET blosc libdeflate liblz4 liblzf liblzma libzstd)
pkg_check_modules(tiff REQUIRED IMPORTED_TARGET libtiff-4>=4.5 expat libdeflate)
pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5>=1.10.7)

pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip expat libdeflate zlib)

add_custom_target(format-modules)
set(module_sources io/codecs.cpp)

# Libraries that take milliseconds to load sit in modules, which are loaded on first use.
function(flowrun_module name pattern)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${pattern})
  add_library(${name} MODULE ${sources})
  set_target_properties(${name} PROPERTIES PREFIX "")
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/engine)
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  install(TARGETS ${name} LIBRARY DESTINATION lib/flowrun)
  add_dependencies(format-modules ${name})
  set(module_sources ${module_sources} ${sources} PARENT_SCOPE)
endfunction()

flowrun_module(threads io/threads.cpp TBB::tbb)
flowrun_module(format-tiff tiff/*.cpp flowrun_formats PkgConfig::tiff nlohmann_json::nlohmann_json)
flowrun_module(format-zip zip/*.cpp flowrun_formats PkgConfig::zip)
flowrun_module(format-jpeg jpeg.cpp flowrun_formats JPEG::JPEG)
flowrun_module(format-zarr zarr/*.cpp flowrun_formats flowrun_codecs nlohmann_json::nlohmann_json)
flowrun_module(format-hdf5 hdf5/*.cpp flowrun_formats flowrun_codecs PkgConfig::hdf5)

flowrun_layer(formats USES flowrun_core PRIVATELY PNG::PNG Threads::Threads ${CMAKE_DL_LIBS}
  EXCEPT ${module_sources})
add_dependencies(flowrun_formats threads)

add_library(flowrun_codecs STATIC io/codecs.cpp)
target_include_directories(flowrun_codecs PUBLIC ${PROJECT_SOURCE_DIR}/engine)
target_link_libraries(flowrun_codecs PUBLIC flowrun_core PkgConfig::codecs BZip2::BZip2)
# At -O2 GCC leaves the loops of the shuffles scalar.
target_compile_options(flowrun_codecs PRIVATE $<$<CONFIG:Release>:-O3>)
