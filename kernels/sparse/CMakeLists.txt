add_kernels(SETS ${base_sets} SOURCES fixed_sparse.c float_sparse.c)
add_kernels(SETS avx_vnni avx512_vnni SOURCES fixed_sparse.c)
