# Builds the provider, which needs ONNX Runtime's headers but not its library: the calls arrive in a table.
# All but src/plugin builds, and is tested, without them.
cmake_minimum_required(VERSION 3.21)
project(halfk_onnxruntime LANGUAGES C)

option(HALFK_PROVIDER_PLUGIN "Build the plugin, which needs ONNX Runtime's headers" ON)
option(HALFK_PROVIDER_TESTS "Build the tests of the provider's core, which need cmocka" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# The threads are ONNX Runtime's, so keep a second runtime out of the process.
set(CMAKE_DISABLE_FIND_PACKAGE_OpenMP ON)
set(BUILD_SHARED_LIBS OFF)
add_subdirectory(../.. halfk EXCLUDE_FROM_ALL)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

file(GLOB core_sources CONFIGURE_DEPENDS src/*/*.c)
list(FILTER core_sources EXCLUDE REGEX "/plugin/[^/]*$")
add_library(halfk_provider_core STATIC ${core_sources})
target_compile_definitions(halfk_provider_core PUBLIC _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_compile_options(halfk_provider_core PUBLIC
    -Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes -fno-fast-math -fno-math-errno)
target_include_directories(halfk_provider_core PUBLIC src ..)
target_link_libraries(halfk_provider_core PUBLIC halfk::halfk Threads::Threads m)

if(HALFK_PROVIDER_PLUGIN)
    include(headers.cmake)
    file(GLOB plugin_sources CONFIGURE_DEPENDS src/plugin/*.c)
    add_library(halfk_provider MODULE ${plugin_sources})
    if(WIN32)
        target_link_options(halfk_provider PRIVATE -static) # MinGW's runtime and its POSIX threads
    endif()
    target_include_directories(halfk_provider SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
    # halfk frees a thread's scratch memory when the thread exits, which may be after ONNX Runtime unloads the library.
    target_link_options(halfk_provider PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete,--exclude-libs,ALL>)
    target_link_libraries(halfk_provider PRIVATE halfk_provider_core)
    install(TARGETS halfk_provider LIBRARY DESTINATION halfk_onnxruntime)
    if(SKBUILD)
        install(FILES ../../LICENSE DESTINATION ${SKBUILD_METADATA_DIR})
    endif()
endif()

if(HALFK_PROVIDER_TESTS)
    enable_testing()
    add_subdirectory(tests/core)
endif()
