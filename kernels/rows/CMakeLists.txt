add_kernels(SETS ${base_sets} SOURCES softmax.c norm.c rope.c reduce.c)
