/* What the row operations share, and their entries for the MLAS calls. */
#ifndef HALFK_ROWS_H
#define HALFK_ROWS_H

#include "base/checks.h"
#include "rows/contract.h"

/* A matrix, and the names of its arguments. */
struct named_matrix {
    const char *name, *ld_name, *type_name;
    const void *data;
    size_t *ld; /* a 0 here is replaced by the columns */
    halfk_type type;
};

halfk_status halfk_check_matrix_of_rows(const char *call, struct named_size rows, struct named_size columns,
                                        struct named_matrix matrix);

/* An output that is one of the inputs must have that input's type and ld. */
halfk_status halfk_check_shared_rows(const char *call, size_t rows, struct named_matrix output,
                                     struct named_matrix input);

struct row_job {
    const struct kernel_choice *choices; /* of a row_kernel */
    const void *problem;
    size_t rows;
    double cycles_per_row;
    size_t scratch_floats;
};

halfk_status halfk_run_rows(const char *call, const struct row_job *job, const halfk_threadpool *threads);

/* For a problem that is checked, and not empty. */
halfk_status halfk_run_softmax(const char *call, const struct softmax_problem *problem,
                               const halfk_threadpool *threads);
halfk_status halfk_run_rope(const char *call, const halfk_rope_args *args, const halfk_threadpool *threads);

#endif
