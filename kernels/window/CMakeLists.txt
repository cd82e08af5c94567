add_kernels(SETS ${base_sets} SOURCES avg_pool.c depthwise.c depthwise_table.c max_pool.c)
add_kernels(SETS avx512fp16 neon_fp16 SOURCES depthwise.c)
add_kernels(SETS neon_fp16 SOURCES max_pool.c)
