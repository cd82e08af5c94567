cmake_minimum_required(VERSION 3.21)
project(halfk VERSION 0.1.0 LANGUAGES C DESCRIPTION "Half-precision CPU inference kernels")

option(HALFK_BUILD_TESTS "Build the tests, which need cmocka" ${PROJECT_IS_TOP_LEVEL})
option(HALFK_BUILD_BENCH "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(HALFK_BUILD_EXAMPLES "Build the C examples" ${PROJECT_IS_TOP_LEVEL})
option(HALFK_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# These hold for this directory and those below it, so a parent project sees none of them.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes)

# Any other architecture gets only the scalar kernels.
set(halfk_architecture other)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
    set(halfk_architecture x86-64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8
       AND CMAKE_C_BYTE_ORDER STREQUAL LITTLE_ENDIAN)
    set(halfk_architecture arm64)
endif()

find_package(Threads REQUIRED)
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
