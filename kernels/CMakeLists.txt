include(CheckCSourceCompiles)

set(generic_sources
    generic/avg_pool.c generic/depthwise.c generic/depthwise_table.c generic/dot_gemm.c generic/finish.c
    generic/fixed_sparse.c generic/float_sparse.c generic/gemm.c generic/max_pool.c generic/packing.c
    generic/vectors.c)

# add_kernel_set(NAME SOURCES file... [FOLDER name] [ABOVE set] [FLAGS flag...] [NEEDS code])
# Compiles sources against FOLDER's simd.h, if the compiler takes NEEDS with FLAGS and the set below was built.
function(add_kernel_set name)
    cmake_parse_arguments(PARSE_ARGV 1 set "" "FOLDER;ABOVE;NEEDS" "FLAGS;SOURCES")
    if(set_NEEDS)
        list(JOIN set_FLAGS " " CMAKE_REQUIRED_FLAGS)
        set(CMAKE_REQUIRED_QUIET ON)
        check_c_source_compiles("#include <${intrinsics}>\nint main(void) { ${set_NEEDS}; }" HALFK_CAN_BUILD_${name})
        if(NOT HALFK_CAN_BUILD_${name} OR NOT TARGET halfk_${set_ABOVE})
            message(STATUS "halfk: this compiler cannot build the ${name} kernels, so they are left out")
            return()
        endif()
    endif()
    if(NOT set_FOLDER)
        set(set_FOLDER ${name})
    endif()

    add_library(halfk_${name} OBJECT ${set_SOURCES})
    halfk_compile_as_library(halfk_${name})
    target_include_directories(halfk_${name} PRIVATE ${set_FOLDER})
    target_compile_definitions(halfk_${name} PRIVATE HALFK_SET=${name})
    # LTO could move these instructions into code that runs on older CPUs, and contraction could round two
    # paths to one output differently.
    set_target_properties(halfk_${name} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
    target_compile_options(halfk_${name} PRIVATE ${set_FLAGS} -fno-lto -ffp-contract=off
        $<$<NOT:$<CONFIG:Debug>>:-O3> $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
    # GCC would clone whole sets of tiles, and hoist loads until the sums spill.
    target_compile_options(halfk_${name} PRIVATE "$<$<C_COMPILER_ID:GNU>:-fno-ipa-cp;-fno-schedule-insns>")
    target_sources(halfk PRIVATE $<TARGET_OBJECTS:halfk_${name}>)
    target_compile_definitions(halfk PRIVATE HALFK_HAS_${name})
endfunction()

target_sources(halfk PRIVATE tables.c)
add_kernel_set(scalar SOURCES ${generic_sources})

if(halfk_architecture STREQUAL x86-64)
    set(intrinsics immintrin.h)
    set(avx2 -mavx2 -mfma -mf16c)
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    if(CMAKE_C_COMPILER_ID STREQUAL GNU)
        set(few_registers -fira-region=one -fno-tree-coalesce-vars) # else the tiles spill
    endif()
    add_kernel_set(avx2 ABOVE scalar FLAGS ${avx2} ${few_registers} SOURCES ${generic_sources}
        NEEDS "_mm256_loadu2_m128i(0, 0)")
    add_kernel_set(avx_vnni ABOVE avx2 FOLDER avx2 FLAGS ${avx2} -mavxvnni SOURCES generic/fixed_sparse.c
        NEEDS "__m256i x = {0}; _mm256_dpwssd_avx_epi32(x, x, x)")
    add_kernel_set(avx512 ABOVE avx2 FLAGS ${avx512} SOURCES ${generic_sources}
        NEEDS "_mm512_reduce_add_ps(_mm512_setzero_ps())")
    add_kernel_set(avx512_vnni ABOVE avx512 FOLDER avx2 FLAGS ${avx512} -mavx512vnni SOURCES generic/fixed_sparse.c
        NEEDS "__m256i x = {0}; _mm256_dpwssd_epi32(x, x, x)")
    add_kernel_set(avx512fp16 ABOVE avx512 FLAGS ${avx512} -mavx512fp16 SOURCES generic/depthwise.c generic/gemm.c
        NEEDS "__m512h x = {0}; _mm512_fmadd_ph(x, x, x)")
    add_kernel_set(amx ABOVE avx512fp16 FOLDER avx512 FLAGS ${avx512} -mamx-tile -mamx-bf16 SOURCES amx/gemm.c
        NEEDS "_tile_dpbf16ps(0, 1, 2)")
elseif(halfk_architecture STREQUAL arm64)
    set(intrinsics arm_neon.h)
    add_kernel_set(neon ABOVE scalar SOURCES ${generic_sources}
        NEEDS "vcvt_f16_f32(vdupq_n_f32(0))")
    add_kernel_set(neon_fp16 ABOVE neon FLAGS -march=armv8.2-a+fp16
        SOURCES generic/depthwise.c generic/gemm.c generic/max_pool.c
        NEEDS "float16x8_t x = {0}; vfmaq_laneq_f16(x, x, x, 0)")
endif()
