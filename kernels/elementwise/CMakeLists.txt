add_kernels(SETS ${base_sets} SOURCES arithmetic.c casts.c functions.c moves.c)
# Otherwise GCC keeps a branch around each conversion that saturates, and so cannot vectorise it.
set_source_files_properties(casts.c DIRECTORY .. PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
