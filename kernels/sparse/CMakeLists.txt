add_kernels(SETS ${base_sets} SOURCES float_sparse.c)
add_kernels(SETS scalar avx2 neon SOURCES fixed_sparse.c small_fixed_sparse.c small_float_sparse.c)
add_kernels(SETS avx_vnni avx512_vnni SOURCES fixed_sparse.c)
