add_kernels(SETS ${base_sets} SOURCES floats.c stream.c strip.c)
add_kernels(SETS avx_vnni avx512_vnni SOURCES int16_attention.c)
add_kernels(SETS avx2 avx512_vnni SOURCES crossed_int16_attention.c)
add_kernels(SETS amx SOURCES amx.c)
