include(CheckCCompilerFlag)

set(HALFK_PEERS "" CACHE PATH "A conda environment with oneDNN and MKL, for the benchmarks to race")

file(GLOB common_sources CONFIGURE_DEPENDS harness/*.c cases/*.c)
list(FILTER common_sources EXCLUDE REGEX "/loops[^/]*$")
add_library(bench_common STATIC ${common_sources} peers/peers.c)
target_include_directories(bench_common PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(bench_common PRIVATE _DEFAULT_SOURCE _FILE_OFFSET_BITS=64)
if(HALFK_PEERS)
    include(peers/peers.cmake)
endif()
target_link_libraries(bench_common PUBLIC halfk::halfk m)

# add_loops(NAME SOURCE VECTOR_BYTES LANE [FLAG...]): one instruction set's yardstick loops, if the compiler takes
# its flags. They are optimised in any build, and kept from LTO, which could move their instructions elsewhere.
function(add_loops name source vector_bytes lane)
    list(JOIN ARGN " " flags)
    check_c_compiler_flag("${flags}" HALFK_BENCH_HAS_${name})
    if(NOT HALFK_BENCH_HAS_${name})
        return()
    endif()
    add_library(bench_${name}_loops OBJECT harness/${source})
    target_compile_definitions(bench_${name}_loops PRIVATE
        LOOPS=${name}_loops VECTOR_BYTES=${vector_bytes} LANE=${lane})
    target_compile_options(bench_${name}_loops PRIVATE ${ARGN} -O2 -ffp-contract=fast -fno-lto)
    target_sources(bench_common PRIVATE $<TARGET_OBJECTS:bench_${name}_loops>)
    target_compile_definitions(bench_common PRIVATE HAVE_${name}_loops)
endfunction()

add_loops(baseline loops.c 16 float)
if(halfk_architecture STREQUAL x86-64)
    add_loops(avx2 loops.c 32 float -mavx2 -mfma)
    add_loops(avx512 loops.c 64 float -mavx512f)
    add_loops(avx512fp16 loops.c 64 _Float16 -mavx512fp16 -mavx512vl)
    add_loops(amx loops_amx.c 64 float -mamx-tile -mamx-bf16)
elseif(halfk_architecture STREQUAL arm64)
    add_loops(neon_fp16 loops.c 16 _Float16 -march=armv8.2-a+fp16)
endif()

file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} bench_*.c)
foreach(program IN LISTS programs)
    string(REGEX REPLACE "^bench_(.*)\\.c$" "\\1" family ${program})
    add_executable(bench_${family} ${program})
    target_link_libraries(bench_${family} PRIVATE bench_common)
    if(HALFK_BUILD_TESTS)
        add_test(NAME bench_${family}
            COMMAND ${CMAKE_COMMAND} -DFAMILY=${family} -DPROGRAM=$<TARGET_FILE:bench_${family}>
                    "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}" -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
    endif()
endforeach()
