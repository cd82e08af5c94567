/* Intel's MKL. It takes generic code on other makers' CPUs, so a win there says nothing about Intel's. */
#include "peers.h"

#include <mkl.h>

static void use_threads(void) { mkl_set_num_threads((int)options.pool.threads); }

/* ---- GEMM: hgemm and sgemm stand apart, since they differ so much in error ---- */

typedef struct {
    MKL_INT m, n, k;
    const void *a, *b;
    void *c;
} gemm_call;

enum { HALF_ONE = 0x3c00 };

static void run_hgemm(void *context) {
    const gemm_call *g = context;
    cblas_hgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, g->m, g->n, g->k, HALF_ONE, g->a, g->k, g->b, g->n,
                0, g->c, g->n);
}

static void run_packed_hgemm(void *context) {
    const gemm_call *g = context;
    cblas_hgemm_compute(CblasRowMajor, CblasNoTrans, CblasPacked, g->m, g->n, g->k, g->a, g->k, g->b, g->n, 0,
                        g->c, g->n);
}

static void run_sgemm(void *context) {
    const gemm_call *g = context;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, g->m, g->n, g->k, 1, g->a, g->k, g->b, g->n, 0,
                g->c, g->n);
}

static void run_packed_sgemm(void *context) {
    const gemm_call *g = context;
    cblas_sgemm_compute(CblasRowMajor, CblasNoTrans, CblasPacked, g->m, g->n, g->k, g->a, g->k, g->b, g->n, 0,
                        g->c, g->n);
}

static void enter_form(contender entrant, const char *form, void (*run)(void *), gemm_call call) {
    call.c = allocate((size_t)call.m * (size_t)call.n, type_size(entrant.result_type));
    entrant.form = form;
    entrant.run = run;
    entrant.context = duplicate(&call, sizeof call);
    entrant.result = call.c;
    enter(entrant);
}

static void enter_hgemm(contender entrant, gemm_call g) {
    enter_form(entrant, "unpacked", run_hgemm, g);
    void *packed = allocate(cblas_hgemm_pack_get_size(CblasBMatrix, g.m, g.n, g.k), 1);
    cblas_hgemm_pack(CblasRowMajor, CblasBMatrix, CblasNoTrans, g.m, g.n, g.k, HALF_ONE, g.b, g.n, packed);
    g.b = packed;
    enter_form(entrant, "packed", run_packed_hgemm, g);
}

static void enter_sgemm(contender entrant, gemm_call g) {
    entrant.result_type = HALFK_F32;
    enter_form(entrant, "unpacked", run_sgemm, g);
    void *packed = allocate(cblas_sgemm_pack_get_size(CblasBMatrix, g.m, g.n, g.k), 1);
    cblas_sgemm_pack(CblasRowMajor, CblasBMatrix, CblasNoTrans, g.m, g.n, g.k, 1, g.b, g.n, packed);
    g.b = packed;
    enter_form(entrant, "packed", run_packed_sgemm, g);
}

static void enter_gemm(const gemm_problem *p) {
    if (p->bias || p->activation.kind != HALFK_IDENTITY) {
        enter_unable("MKL", PEER, "it fuses no bias or activation");
        return;
    }
    use_threads();
    gemm_call call = {(MKL_INT)p->m, (MKL_INT)p->n, (MKL_INT)p->k, p->a, p->b, NULL};
    enter_hgemm(gemm_contender(p, "MKL hgemm", PEER), call);
    call.a = widen(p->a, p->m * p->k);
    call.b = widen(p->b, p->k * p->n);
    enter_sgemm(gemm_contender(p, "MKL sgemm", PEER), call);
}

/* ---- Dot ---- */

static void run_sdot(void *context) {
    dot_call *call = context;
    call->sum = cblas_sdot((MKL_INT)call->count, call->a, 1, call->b, 1);
}

static void enter_dot(const dot_problem *p) { enter(dot_contender(p, "MKL sdot", PEER, run_sdot)); }

/* ---- Sparse ---- */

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

static void enter_sparse(const sparse_problem *p) {
    enum { EXPECTED_CALLS = 1000000 };
    const halfk_sparse_source *source = &p->matrix;
    if (source->block_height != source->block_width) {
        enter_unable("MKL BSR", PEER, "its blocks are square");
        return;
    }
    use_threads();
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
    enter(entrant);
}

static const char *version(void) {
    MKLVersion v;
    mkl_get_version(&v);
    return text("%d.%d", v.MajorVersion, v.UpdateVersion);
}

const peer mkl_peer = {"MKL", version, .enter_gemm = enter_gemm, .enter_dot = enter_dot,
                       .enter_sparse = enter_sparse};
