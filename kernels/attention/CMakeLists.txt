add_kernels(SETS ${base_sets} SOURCES panel.c stream.c)
add_kernels(SETS amx SOURCES amx.c)
