add_kernels(SETS ${base_sets} SOURCES panel.c stream.c)
