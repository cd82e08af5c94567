add_kernels(SETS ${base_sets} SOURCES gates.c)
