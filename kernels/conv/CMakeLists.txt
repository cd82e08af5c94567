add_kernels(SETS ${base_sets} SOURCES few_outputs.c small_groups.c)
add_kernels(SETS avx2 avx512 neon SOURCES winograd.c)
add_kernels(SETS avx2 avx512 SOURCES direct_float.c)
add_kernels(SETS avx2 avx_vnni avx512_vnni SOURCES direct_int16.c)
add_kernels(SETS avx512_vnni SOURCES crossed_direct_int16.c position_scaling.c)
add_kernels(SETS avx2 avx512_vnni SOURCES band_scaling.c)

# Or GCC keeps a second copy of each sum all through the tile's inner loop.
set_source_files_properties(direct_float.c direct_int16.c crossed_direct_int16.c DIRECTORY ..
    PROPERTIES COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fno-tree-coalesce-vars;-fno-tree-pre>")

# Or it would undo the order in which these interleave their work.
set_source_files_properties(band_scaling.c position_scaling.c DIRECTORY .. PROPERTIES COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fno-tree-ter>")
