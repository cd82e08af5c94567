cmake_minimum_required(VERSION 3.21)
project(halfk VERSION 0.3.0 LANGUAGES C DESCRIPTION "Half-precision CPU inference kernels")

option(HALFK_BUILD_TESTS "Build the tests, which need cmocka" ${PROJECT_IS_TOP_LEVEL})
if(WIN32)
    option(HALFK_BUILD_BENCH "Build the benchmarks, which need POSIX" OFF)
else()
    option(HALFK_BUILD_BENCH "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
endif()
option(HALFK_BUILD_EXAMPLES "Build the C examples" ${PROJECT_IS_TOP_LEVEL})
option(HALFK_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

if(MSVC AND NOT CMAKE_C_COMPILER_ID MATCHES Clang)
    message(FATAL_ERROR "halfk needs GCC or Clang. MSVC can call a DLL that either one builds.")
endif()

# These hold for this directory and those below it, so a parent project sees none of them.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_UNITY_BUILD OFF) # files reuse private names, and a static link picks whole files
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes)
if(MINGW)
    add_compile_definitions(__USE_MINGW_ANSI_STDIO=1) # for %zu
endif()

include(cmake/architecture.cmake)

if(NOT WIN32)
    find_package(Threads REQUIRED)
endif()
find_package(OpenMP QUIET COMPONENTS C)

add_subdirectory(src)
add_subdirectory(kernels)

if(HALFK_INSTALL)
    include(cmake/install.cmake)
endif()
if(HALFK_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(HALFK_BUILD_BENCH)
    add_subdirectory(bench)
endif()
if(HALFK_BUILD_EXAMPLES)
    add_subdirectory(examples)
endif()
