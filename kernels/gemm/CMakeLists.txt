add_kernels(SETS ${base_sets} SOURCES dot_gemm.c gemm.c packing.c)
add_kernels(SETS avx512fp16 neon_fp16 SOURCES gemm.c)
add_kernels(SETS amx SOURCES amx.c)
