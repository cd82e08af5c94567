add_kernels(SETS ${base_sets} SOURCES few_outputs.c small_groups.c)
add_kernels(SETS avx2 avx512 neon SOURCES winograd.c)
add_kernels(SETS avx512 SOURCES narrow_gemm.c)
