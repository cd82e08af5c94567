# add_kernel_set(NAME [FOLDER name] [ABOVE set] [FLAGS flag...] [NEEDS code])
# An object library that compiles bodies against simd/FOLDER/simd.h. It is left out unless the compiler takes NEEDS
# with FLAGS, and the set below was built.
function(add_kernel_set name)
    cmake_parse_arguments(PARSE_ARGV 1 set "" "FOLDER;ABOVE;NEEDS" "FLAGS")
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

    add_library(halfk_${name} OBJECT)
    halfk_compile_as_library(halfk_${name})
    target_include_directories(halfk_${name} PRIVATE simd/${set_FOLDER})
    target_compile_definitions(halfk_${name} PRIVATE HALFK_SET=${name})
    # LTO could move these instructions into code that runs on older CPUs, and contraction could round two
    # paths to one output differently.
    set_target_properties(halfk_${name} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
    target_compile_options(halfk_${name} PRIVATE ${set_FLAGS} -fno-lto -ffp-contract=off
        $<$<NOT:$<CONFIG:Debug>>:-O3> $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
    # GCC would clone whole sets of tiles, and hoist loads until the sums spill.
    target_compile_options(halfk_${name} PRIVATE "$<$<C_COMPILER_ID:GNU>:-fno-ipa-cp;-fno-schedule-insns>")
    target_sources(halfk PRIVATE $<TARGET_OBJECTS:halfk_${name}>)
endfunction()

# add_kernels(SETS set... SOURCES file...): compiles a family's bodies for those of the sets that are built.
function(add_kernels)
    cmake_parse_arguments(PARSE_ARGV 0 kernels "" "" "SETS;SOURCES")
    foreach(set IN LISTS kernels_SETS)
        if(TARGET halfk_${set})
            target_sources(halfk_${set} PRIVATE ${kernels_SOURCES})
        endif()
    endforeach()
endfunction()

add_kernel_set(scalar)
target_compile_options(halfk_scalar PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>) # a last resort, and otherwise an eighth of all the code
if(halfk_architecture STREQUAL x86-64)
    set(intrinsics immintrin.h)
    set(avx2 -mavx2 -mfma -mf16c)
    if(WIN32 AND CMAKE_C_COMPILER_ID STREQUAL GNU)
        # There GCC spills wide vectors with aligned moves, to a stack that it has not aligned.
        list(APPEND avx2 -Wa,-muse-unaligned-vector-move)
    endif()
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    if(CMAKE_C_COMPILER_ID STREQUAL GNU)
        set(few_registers -fira-region=one -fno-tree-coalesce-vars) # else the tiles spill
    endif()
    add_kernel_set(avx2 ABOVE scalar FLAGS ${avx2} ${few_registers} NEEDS "_mm256_loadu2_m128i(0, 0)")
    add_kernel_set(avx_vnni ABOVE avx2 FOLDER avx2 FLAGS ${avx2} ${few_registers} -mavxvnni
        NEEDS "__m256i x = {0}; _mm256_dpwssd_avx_epi32(x, x, x)")
    add_kernel_set(avx512 ABOVE avx2 FLAGS ${avx512} NEEDS "_mm512_reduce_add_ps(_mm512_setzero_ps())")
    add_kernel_set(avx512_vnni ABOVE avx512 FOLDER avx512 FLAGS ${avx512} -mavx512vnni
        NEEDS "__m256i x = {0}; _mm256_dpwssd_epi32(x, x, x)")
    add_kernel_set(avx512fp16 ABOVE avx512 FLAGS ${avx512} -mavx512fp16
        NEEDS "__m512h x = {0}; _mm512_fmadd_ph(x, x, x)")
    add_kernel_set(amx ABOVE avx512fp16 FOLDER avx512 FLAGS ${avx512} -mamx-tile -mamx-bf16
        NEEDS "_tile_dpbf16ps(0, 1, 2)")
    add_kernel_set(amx_int8 ABOVE amx FOLDER avx512 FLAGS ${avx512} -mavx512vnni -mamx-tile -mamx-int8
        NEEDS "_tile_dpbssd(0, 1, 2)")
    add_kernel_set(amx_fp16 ABOVE amx FOLDER avx512 FLAGS ${avx512} -mamx-tile -DHALFK_AMX_FP16 NEEDS "_tile_zero(0)")
elseif(halfk_architecture STREQUAL arm64)
    set(intrinsics arm_neon.h)
    add_kernel_set(neon ABOVE scalar NEEDS "vcvt_f16_f32(vdupq_n_f32(0))")
    # A compiler that has these already, as on Apple's CPUs, keeps its own choice of architecture.
    halfk_ask_preprocessor(HALFK_TARGETS_FMLAL "defined(__ARM_FEATURE_FP16_FML)")
    if(NOT HALFK_TARGETS_FMLAL)
        set(fp16 -march=armv8.2-a+fp16)
        set(fmlal -march=armv8.2-a+fp16+fp16fml)
        set(i8mm -march=armv8.2-a+fp16+i8mm)
    endif()
    add_kernel_set(neon_fp16 ABOVE neon FLAGS ${fp16}
        NEEDS "float16x8_t x = {0}; vfmaq_laneq_f16(x, x, x, 0)")
    add_kernel_set(fmlal ABOVE neon_fp16 FOLDER neon FLAGS ${fmlal}
        NEEDS "float16x8_t x = {0}; vfmlalq_low_f16(vdupq_n_f32(0), x, x)")
    # These two are in assembly, so it is the assembler that may be too old.
    set(CMAKE_REQUIRED_INCLUDES ${CMAKE_CURRENT_SOURCE_DIR}/simd/neon)
    set(intrinsics extensions.h)
    add_kernel_set(i8mm ABOVE neon_fp16 FOLDER neon FLAGS ${i8mm} NEEDS "__asm__(I8MM_PROBE)")
    add_kernel_set(sme ABOVE neon_fp16 FOLDER neon NEEDS "__asm__(SME_PROBE)")
endif()

set(built_sets "")
set(built_features "")
foreach(set scalar avx2 avx_vnni avx512 avx512_vnni avx512fp16 amx amx_int8 amx_fp16 neon neon_fp16 fmlal i8mm sme)
    string(APPEND built_sets "#define IF_BUILT_${set}(...) $<$<TARGET_EXISTS:halfk_${set}>:__VA_ARGS__>\n")
    string(APPEND built_features "$<$<TARGET_EXISTS:halfk_${set}>: | NEEDS_${set}>")
endforeach()
file(GENERATE OUTPUT built_sets.h CONTENT "${built_sets}#define BUILT_FEATURES (0${built_features})\n")

# Every CPU has one of these, so a body that is compiled for them all runs anywhere.
set(base_sets scalar avx2 avx512 neon)

# A family is a folder with a select.c, which has no ISA flag and so runs on any CPU.
file(GLOB selections CONFIGURE_DEPENDS */select.c)
target_sources(halfk PRIVATE ${selections})
set(lists "")
foreach(selection IN LISTS selections)
    cmake_path(GET selection PARENT_PATH family)
    add_subdirectory(${family})
    file(READ ${selection} text)
    string(REGEX MATCHALL "halfk_[a-z0-9_]+_choices\\[\\]" family_lists "${text}")
    list(APPEND lists ${family_lists})
endforeach()

# Every family's lists, for halfk_kernel_name.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${selections})
list(JOIN lists ", " arrays)
string(REPLACE "[]" "" names "${arrays}")
file(GENERATE OUTPUT kernel_lists.h CONTENT
    "extern const struct kernel_choice ${arrays};\nstatic const struct kernel_choice *const kernel_lists[] = {${names}};\n")
