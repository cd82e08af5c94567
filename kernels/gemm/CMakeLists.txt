add_kernels(SETS ${base_sets} SOURCES dot_gemm.c float_fma.c fma.c packing.c row_gemm.c shallow_gemm.c small_gemm.c
    weights.c)
add_kernels(SETS avx512fp16 neon_fp16 SOURCES fma.c)
add_kernels(SETS scalar avx2 avx512_vnni SOURCES int16_columns.c int16_rows.c)
add_kernels(SETS scalar avx_vnni avx512_vnni SOURCES int16.c)
add_kernels(SETS avx2 avx512_vnni SOURCES crossed_int16.c)
add_kernels(SETS amx amx_fp16 SOURCES amx_planes.c)
add_kernels(SETS amx_int8 SOURCES amx_digits.c)
add_kernels(SETS fmlal SOURCES fmlal.c)
if(TARGET halfk_i8mm)
    add_kernels(SETS neon SOURCES int16_columns.c int16_rows.c)
    add_kernels(SETS scalar i8mm SOURCES i8mm_digits.c)
endif()
add_kernels(SETS sme SOURCES sme_gemm.c sme_products.c)

# With one region for a whole function, GCC spills the pointers of a tile's inner loop. PRE only adds code, and
# a vector load of fields that were just stored one by one stalls.
set_source_files_properties(dot_gemm.c fma.c float_fma.c int16.c crossed_int16.c DIRECTORY ..
    PROPERTIES COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fira-region=mixed;-fno-tree-pre;-fno-tree-slp-vectorize>")
