/* hgemm and sgemm stand apart, since they differ so much in error. */
#include "cases/gemm.h"
#include "harness/cold.h"

#include <mkl.h>

typedef struct {
    MKL_INT m, n, k;
    const void *a;
    rotation b;
    void *c;
} gemm_call;

enum { HALF_ONE = 0x3c00 };

static void run_hgemm(void *context) {
    gemm_call *g = context;
    cblas_hgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, g->m, g->n, g->k, HALF_ONE, g->a, g->k,
                next_copy(&g->b), g->n, 0, g->c, g->n);
}

static void run_packed_hgemm(void *context) {
    gemm_call *g = context;
    cblas_hgemm_compute(CblasRowMajor, CblasNoTrans, CblasPacked, g->m, g->n, g->k, g->a, g->k,
                        next_copy(&g->b), g->n, 0, g->c, g->n);
}

static void run_sgemm(void *context) {
    gemm_call *g = context;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, g->m, g->n, g->k, 1, g->a, g->k, next_copy(&g->b),
                g->n, 0, g->c, g->n);
}

static void run_packed_sgemm(void *context) {
    gemm_call *g = context;
    cblas_sgemm_compute(CblasRowMajor, CblasNoTrans, CblasPacked, g->m, g->n, g->k, g->a, g->k,
                        next_copy(&g->b), g->n, 0, g->c, g->n);
}

static void enter_form(contender entrant, const char *form, void (*run)(void *), gemm_call call) {
    call.c = allocate((size_t)call.m * (size_t)call.n, type_size(entrant.result_type));
    entrant.form = form;
    entrant.run = run;
    entrant.context = duplicate(&call, sizeof call);
    entrant.result = call.c;
    enter_mkl(entrant);
}

/* MKL asks for megabytes however small B is. Copies of that are mostly never read, and would stay in the
 * caches. */
static bool is_packing_raced(gemm_call g, size_t packed_bytes, size_t element_size) {
    return !options.cold || packed_bytes < 2 * (size_t)g.k * (size_t)g.n * element_size;
}

static void enter_hgemm(contender entrant, gemm_call g, const halfk_f16 *b) {
    g.b = rotate(b, (size_t)g.k * (size_t)g.n * sizeof *b);
    enter_form(entrant, "unpacked", run_hgemm, g);
    size_t bytes = cblas_hgemm_pack_get_size(CblasBMatrix, g.m, g.n, g.k);
    void *packed = allocate(bytes, 1);
    cblas_hgemm_pack(CblasRowMajor, CblasBMatrix, CblasNoTrans, g.m, g.n, g.k, HALF_ONE, b, g.n, packed);
    g.b = rotate(packed, bytes);
    if (is_packing_raced(g, bytes, sizeof *b)) enter_form(entrant, "packed", run_packed_hgemm, g);
}

static void enter_sgemm(contender entrant, gemm_call g, const float *b) {
    entrant.result_type = HALFK_F32;
    g.b = rotate(b, (size_t)g.k * (size_t)g.n * sizeof *b);
    enter_form(entrant, "unpacked", run_sgemm, g);
    size_t bytes = cblas_sgemm_pack_get_size(CblasBMatrix, g.m, g.n, g.k);
    void *packed = allocate(bytes, 1);
    cblas_sgemm_pack(CblasRowMajor, CblasBMatrix, CblasNoTrans, g.m, g.n, g.k, 1, b, g.n, packed);
    g.b = rotate(packed, bytes);
    if (is_packing_raced(g, bytes, sizeof *b)) enter_form(entrant, "packed", run_packed_sgemm, g);
}

void enter_mkl_gemm(const gemm_problem *p) {
    if (p->bias || p->activation.kind != HALFK_IDENTITY) {
        enter_unable("MKL", PEER, "it fuses no bias or activation");
        return;
    }
    mkl_set_num_threads((int)options.pool.threads);
    gemm_call call = {.m = (MKL_INT)p->m, .n = (MKL_INT)p->n, .k = (MKL_INT)p->k, .a = p->a};
    enter_hgemm(gemm_contender(p, "MKL hgemm", PEER), call, p->b);
    call.a = widen(p->a, p->m * p->k);
    enter_sgemm(gemm_contender(p, "MKL sgemm", PEER), call, widen(p->b, p->k * p->n));
}
