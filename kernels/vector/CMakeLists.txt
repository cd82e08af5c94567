add_kernels(SETS ${base_sets} SOURCES vectors.c)
