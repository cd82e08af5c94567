add_kernels(SETS ${base_sets} SOURCES depthwise_finish.c depthwise_staged.c depthwise_table.c pool.c)
add_kernels(SETS ${base_sets} avx512fp16 neon_fp16 SOURCES depthwise_tile.c)
add_kernels(SETS avx2 avx512 avx512fp16 neon neon_fp16 SOURCES depthwise_slide.c)
add_kernels(SETS avx2 avx512 SOURCES depthwise_folded.c)
add_kernels(SETS scalar avx2 neon SOURCES depthwise_plain.c)
add_kernels(SETS neon_fp16 SOURCES pool.c)

# GCC would keep the loops' counters in vector registers, from which they come late.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND halfk_architecture STREQUAL x86-64)
    set_source_files_properties(pool.c depthwise_folded.c depthwise_slide.c depthwise_tile.c DIRECTORY .. PROPERTIES
        COMPILE_OPTIONS "-fno-tree-vectorize;-mno-stv;-mtune-ctrl=^inter_unit_moves_to_vec;-fno-unswitch-loops")
endif()
