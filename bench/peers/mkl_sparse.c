#include "cases/sparse.h"

#include <mkl.h>

static const struct matrix_descr general = {.type = SPARSE_MATRIX_TYPE_GENERAL};

typedef struct {
    sparse_matrix_t matrix;
    const float *x;
    void *y;
} sparse_call;

static void require(sparse_status_t status) {
    if (status != SPARSE_STATUS_SUCCESS) fail("MKL's sparse BLAS failed with status %d", (int)status);
}

static void run_bsr(void *context) {
    const sparse_call *call = context;
    require(mkl_sparse_s_mv(SPARSE_OPERATION_NON_TRANSPOSE, 1, call->matrix, general, call->x, 0, call->y));
}

static void destroy_matrix(void *matrix) { mkl_sparse_destroy(matrix); }

void enter_mkl_sparse(const sparse_problem *p) {
    enum { EXPECTED_CALLS = 1000000 };
    const halfk_sparse_source *source = &p->matrix;
    if (source->block_height != source->block_width || options.cold) {
        enter_unable("MKL BSR", PEER, options.cold ? "it keeps its own weights" : "its blocks are square");
        return;
    }
    mkl_set_num_threads((int)options.pool.threads);
    sparse_call call = {.x = p->x};
    contender entrant = sparse_contender(p, "MKL BSR", PEER, &call.y);
    /* MKL may change the arrays that it is given. */
    MKL_INT *starts = duplicate(source->row_starts, (p->block_rows + 1) * sizeof *starts);
    MKL_INT *columns = duplicate(source->block_columns, p->blocks * sizeof *columns);
    require(mkl_sparse_s_create_bsr(&call.matrix, SPARSE_INDEX_BASE_ZERO, SPARSE_LAYOUT_ROW_MAJOR,
                                    (MKL_INT)p->block_rows, (MKL_INT)p->block_columns,
                                    (MKL_INT)source->block_width, starts, starts + 1, columns,
                                    duplicate(source->values, (size_t)entrant.bytes)));
    defer(destroy_matrix, call.matrix);
    require(mkl_sparse_set_mv_hint(call.matrix, SPARSE_OPERATION_NON_TRANSPOSE, general, EXPECTED_CALLS));
    require(mkl_sparse_set_memory_hint(call.matrix, SPARSE_MEMORY_AGGRESSIVE));
    require(mkl_sparse_optimize(call.matrix));
    entrant.form = "f32";
    entrant.run = run_bsr;
    entrant.context = duplicate(&call, sizeof call);
    enter_mkl(entrant);
}
