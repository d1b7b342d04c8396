find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(TBB REQUIRED)
find_package(hwy REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(FLOWRUN_EIGEN_LEVELS "x86-64;x86-64-v3;x86-64-v4" CACHE STRING
    "The levels to build the eigen backend for: any of x86-64, x86-64-v3 and x86-64-v4")
  set(levels ${FLOWRUN_EIGEN_LEVELS})
else()
  set(levels generic)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp interpreter/*.cpp numerics/*.cpp primitives/*.cpp sorting/*.cpp stencil/*.cpp)
add_library(flowrun-eigen MODULE ${sources})
target_include_directories(flowrun-eigen PRIVATE .)
target_compile_definitions(flowrun-eigen PRIVATE
  FLOWRUN_VERSION="${PROJECT_VERSION}" FLOWRUN_EIGEN_VERSION="${Eigen3_VERSION}")
target_link_libraries(flowrun-eigen PRIVATE flowrun_sdk TBB::tbb ${CMAKE_DL_LIBS})

# Each level has a namespace of its own, and one for its Eigen. Of an inline function that levels
# still share, such as std::min, the linker keeps the first copy: so the lowest level goes first.
list(SORT levels)
list(GET levels -1 highest)
file(GLOB loops CONFIGURE_DEPENDS loops/*.cpp)
# The numerical primitives may fuse a product with a sum, which is quicker and rounds less.
set_source_files_properties(loops/backproject.cpp loops/numerics.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
foreach(level IN LISTS levels)
  string(MAKE_C_IDENTIFIER ${level} name)
  string(TOUPPER ${name} upper_name)
  set(target flowrun_eigen_${name})
  add_library(${target} STATIC ${loops})
  target_include_directories(${target} PRIVATE .)
  target_compile_definitions(${target} PRIVATE
    LEVEL=${name} Eigen=eigen_${name} EIGEN_FAST_MATH=0 EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3> -fno-math-errno -fno-trapping-math)
  target_link_libraries(${target} PRIVATE flowrun_sdk Eigen3::Eigen)
  if(NOT level STREQUAL "generic")
    target_compile_options(${target} PRIVATE -march=${level})
    target_link_libraries(${target} PRIVATE mvec)
  endif()
  if(NOT level STREQUAL highest)  # linters need to read the same text only once
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
  target_compile_definitions(flowrun-eigen PRIVATE FLOWRUN_HAS_${upper_name})
  target_link_libraries(flowrun-eigen PRIVATE ${target})
endforeach()

add_library(flowrun_eigen_decompositions STATIC decompositions/decompositions.cpp)
target_compile_definitions(flowrun_eigen_decompositions PRIVATE EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY)
target_link_libraries(flowrun_eigen_decompositions PRIVATE Eigen3::Eigen)
target_link_libraries(flowrun-eigen PRIVATE flowrun_eigen_decompositions)

# Highway takes 5 ms to load, so it is behind a module that only a large sort opens.
add_library(eigen-vqsort MODULE vqsort/vqsort.cpp)
set_target_properties(eigen-vqsort PROPERTIES PREFIX "")
target_link_libraries(eigen-vqsort PRIVATE hwy::hwy_contrib hwy::hwy)
target_link_options(eigen-vqsort PRIVATE LINKER:--no-as-needed)  # Debian wants libc named
add_dependencies(flowrun-eigen eigen-vqsort)

install(TARGETS flowrun-eigen eigen-vqsort LIBRARY DESTINATION lib/flowrun)
