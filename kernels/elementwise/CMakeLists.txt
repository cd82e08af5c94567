add_kernels(SETS ${base_sets} SOURCES arithmetic.c moves.c)
