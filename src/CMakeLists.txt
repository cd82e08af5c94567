# What every object in the library shares. The kernels rely on IEEE arithmetic, whatever a parent project asks.
function(halfk_compile_as_library target)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/kernels
        ${PROJECT_BINARY_DIR}/kernels)
    target_compile_options(${target} PRIVATE -fno-fast-math -fno-math-errno)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(halfk ${sources})
add_library(halfk::halfk ALIAS halfk)
halfk_compile_as_library(halfk)
# A minor release may add fields to the structs, so it gets a new soname.
set_target_properties(halfk PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    DEFINE_SYMBOL HALFK_BUILDING_SHARED ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(halfk PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_compile_definitions(halfk PRIVATE _DEFAULT_SOURCE HALFK_VERSION="${PROJECT_VERSION}")
# Vectorised, the drivers' small struct copies wait on the scalar stores just before them.
target_compile_options(halfk PRIVATE -fno-tree-slp-vectorize)
if(NOT WIN32)
    target_link_libraries(halfk PRIVATE Threads::Threads)
endif()

if(BUILD_SHARED_LIBS)
    # A parent's -ffast-math or -Ofast would link in code that turns on flush-to-zero in whatever loads the library.
    # Libraries come after those flags with every generator, and link options do not.
    target_link_libraries(halfk PRIVATE -O2 -fno-fast-math -fno-unsafe-math-optimizations)
    if(MINGW)
        target_link_options(halfk PRIVATE -static-libgcc) # so that the DLL needs only the system's
    endif()
endif()

if(OpenMP_C_FOUND)
    target_link_libraries(halfk PRIVATE OpenMP::OpenMP_C)
else()
    message(STATUS "halfk: no OpenMP was found, so halfk_openmp_threadpool will run on one thread")
endif()
