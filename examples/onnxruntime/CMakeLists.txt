# Builds libhalfk_ops, which needs ONNX Runtime's header but not its library: the calls arrive in a table.
cmake_minimum_required(VERSION 3.21)
project(halfk_ops LANGUAGES C)

find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
    PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)

# The threads are ONNX Runtime's, so keep a second runtime out of the process.
set(CMAKE_DISABLE_FIND_PACKAGE_OpenMP ON)
add_subdirectory(../.. halfk)

add_library(halfk_ops MODULE halfk_ops.c)
set_target_properties(halfk_ops PROPERTIES
    C_STANDARD 11 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS ON SUFFIX .so)
target_compile_options(halfk_ops PRIVATE
    -Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes)
target_include_directories(halfk_ops SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
# ONNX Runtime unloads it with each model, which would lose the scratch memory of threads that live on.
target_link_options(halfk_ops PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)
target_link_libraries(halfk_ops PRIVATE halfk::halfk)
