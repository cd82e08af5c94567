add_kernels(SETS ${base_sets} SOURCES finish.c)
