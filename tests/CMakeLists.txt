find_package(Threads REQUIRED)
find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
add_library(halfk_cmocka INTERFACE)
target_include_directories(halfk_cmocka SYSTEM INTERFACE ${CMOCKA_INCLUDE_DIR})
target_link_libraries(halfk_cmocka INTERFACE ${CMOCKA_LIBRARY})

option(HALFK_LIGHT_TESTS "Make CTest thin the sweeps, for emulators and sanitizers" ${CMAKE_CROSSCOMPILING})
option(HALFK_BUILD_FUZZERS "Build halfk_fuzz; needs Clang, and -fsanitize=fuzzer-no-link in CMAKE_C_FLAGS" OFF)

get_target_property(library_type halfk TYPE)

# The reference, the problems that are checked against it, and the families. Nothing refers to a family's file, so
# an archive would lose it.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c problems/*.c families/*.c)
list(FILTER support_sources EXCLUDE REGEX "/(allocations|split)\\.c$")
add_library(halfk_test_support OBJECT pthread_pool.c ${support_sources})
target_include_directories(halfk_test_support PUBLIC .)
target_compile_definitions(halfk_test_support PUBLIC _GNU_SOURCE)
target_link_libraries(halfk_test_support PUBLIC halfk::halfk Threads::Threads m)

# The suites that are left out here are added below, where the build allows them.
file(GLOB suite_sources CONFIGURE_DEPENDS test_*.c)
list(FILTER suite_sources EXCLUDE REGEX "/test_(allocation|arm|detection|scheduling|sme|split)\\.c$")
add_executable(halfk_tests main.c ${suite_sources})
target_compile_definitions(halfk_tests PRIVATE HALFK_PROJECT_VERSION="${PROJECT_VERSION}")
target_link_libraries(halfk_tests PRIVATE halfk_test_support halfk_cmocka)

# --wrap reaches only statically linked code, and Apple's linker lacks it.
if(library_type STREQUAL STATIC_LIBRARY AND NOT APPLE)
    target_sources(halfk_tests PRIVATE test_allocation.c support/allocations.c)
    set_source_files_properties(support/allocations.c PROPERTIES COMPILE_OPTIONS -fno-lto)
    if(WIN32)
        target_link_options(halfk_tests PRIVATE LINKER:--wrap=__imp__aligned_malloc,--wrap=__imp__aligned_free)
    else()
        target_link_options(halfk_tests PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=free)
    endif()
endif()

# These reach past the public headers, to what a shared library hides.
if(library_type STREQUAL STATIC_LIBRARY)
    target_sources(halfk_tests PRIVATE test_detection.c test_scheduling.c)
    target_include_directories(halfk_tests PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/kernels ${PROJECT_BINARY_DIR}/kernels)
    if(TARGET halfk_amx)
        target_sources(halfk_tests PRIVATE test_split.c support/split.c)
        set_source_files_properties(support/split.c PROPERTIES
            COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-fno-lto")
    endif()
    if(halfk_architecture STREQUAL arm64)
        target_sources(halfk_tests PRIVATE test_arm.c $<$<TARGET_EXISTS:halfk_sme>:${CMAKE_CURRENT_SOURCE_DIR}/test_sme.c>)
    endif()
endif()

function(add_suite_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" ENVIRONMENT "")
    if(HALFK_LIGHT_TESTS)
        set(light --light)
    endif()
    add_test(NAME ${name} COMMAND halfk_tests ${light} ${test_UNPARSED_ARGUMENTS})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${test_ENVIRONMENT}")
endfunction()

set(kernel_sets scalar)
if(halfk_architecture STREQUAL x86-64)
    list(APPEND kernel_sets avx2 avx512 avx512fp16 amx)
elseif(halfk_architecture STREQUAL arm64)
    list(APPEND kernel_sets neon neon-fp16)
endif()
foreach(kernel_set IN LISTS kernel_sets)
    add_suite_test(kernels.${kernel_set} --isa ${kernel_set})
endforeach()

add_suite_test(environment.caps_the_kernels --expect-isa scalar dispatch ENVIRONMENT HALFK_MAX_ISA=scalar)
add_suite_test(environment.unknown_cap_is_ignored dispatch ENVIRONMENT HALFK_MAX_ISA=avx1024)
add_suite_test(environment.openmp_gives_fewer_threads --light threads ENVIRONMENT OMP_THREAD_LIMIT=2)

if(UNIX AND NOT CMAKE_CROSSCOMPILING AND NOT HALFK_LIGHT_TESTS)
    add_test(NAME scripts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts.sh ${CMAKE_CURRENT_BINARY_DIR}/scripts)
endif()

# For the scripts in oracles/, which check the library against other projects.
add_executable(halfk_conv_pipe oracles/conv_pipe.c)
target_link_libraries(halfk_conv_pipe PRIVATE halfk::halfk)

add_subdirectory(checks)

if(HALFK_BUILD_FUZZERS)
    add_executable(halfk_fuzz fuzz.c)
    target_link_libraries(halfk_fuzz PRIVATE halfk_test_support)
    target_link_options(halfk_fuzz PRIVATE -fsanitize=fuzzer)
    # The reference's long loops would only slow the fuzzer down, so it is guided by the library alone.
    target_compile_options(halfk_test_support PRIVATE -fno-sanitize=fuzzer-no-link)
endif()
