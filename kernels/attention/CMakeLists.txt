add_kernels(SETS ${base_sets} SOURCES floats.c stream.c strip.c)
add_kernels(SETS avx_vnni avx512_vnni SOURCES int16_attention.c)
add_kernels(SETS avx2 avx512_vnni SOURCES crossed_int16_attention.c int16_scaling.c)
add_kernels(SETS avx512fp16 neon_fp16 SOURCES halves.c)
add_kernels(SETS amx SOURCES amx.c)
add_kernels(SETS i8mm SOURCES digit_attention.c)
if(TARGET halfk_i8mm)
    add_kernels(SETS neon SOURCES int16_scaling.c)
endif()
add_kernels(SETS sme SOURCES sme_attention.c)

# GCC would compile each of these loops again for every way that its tests can go.
set_source_files_properties(floats.c int16_attention.c crossed_int16_attention.c stream.c strip.c amx.c halves.c int16_scaling.c DIRECTORY ..
    PROPERTIES COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fno-split-loops;-fno-unswitch-loops;-fno-peel-loops;-fno-tree-pre>")
