# How everything is compiled, and where it lands.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0 CACHE STRING "Files per unit of a unity build; 0 is all")

# Designated initialisers leave out fields that have defaults, which is what they are for.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
if(FLOWRUN_WERROR)
  add_compile_options(-Werror)
endif()

if(FLOWRUN_SANITIZE)
  add_compile_options(-fsanitize=${FLOWRUN_SANITIZE} -fno-sanitize-recover=all -O1 -g1
    -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${FLOWRUN_SANITIZE})
endif()
if(FLOWRUN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_program(FLOWRUN_CCACHE ccache)
if(FLOWRUN_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${FLOWRUN_CCACHE})
endif()

# The build tree is laid out like an installation, so the program finds its parts in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/flowrun)
