find_package(Boost REQUIRED)
flowrun_layer(backend USES flowrun_core PRIVATELY Boost::headers ${CMAKE_DL_LIBS})
target_compile_definitions(flowrun_backend PRIVATE BOOST_DLL_USE_STD_FS)
