#include "gemm.h"

#include <math.h>
#include <string.h>

static double clip(double x, double low, double high) { return fmin(fmax(x, low), high); }

static double activate(halfk_activation activation, double x) {
    switch (activation.kind) {
    case HALFK_RELU: return fmax(x, 0);
    case HALFK_LEAKY_RELU: return x < 0 ? activation.alpha * x : x;
    case HALFK_TANH: return tanh(x);
    case HALFK_SIGMOID: return 1 / (1 + exp(-x));
    case HALFK_CLIP: return clip(x, activation.alpha, activation.beta);
    case HALFK_HARD_SIGMOID: return clip(activation.alpha * x + activation.beta, 0, 1);
    case HALFK_HARD_SWISH: return x * clip(x / 6 + 0.5, 0, 1);
    case HALFK_GELU: return x * erfc(-x / sqrt(2)) / 2;
    case HALFK_SILU: return x / (1 + exp(-x));
    default: return x;
    }
}

static double exact_element(const void *problem, size_t index) {
    const gemm_problem *p = problem;
    size_t row = index / p->n, column = index % p->n;
    double sum = p->bias ? halfk_to_f32(p->bias[column]) : 0;
    for (size_t i = 0; i < p->k; i++)
        sum += (double)halfk_to_f32(p->a[row * p->k + i]) * halfk_to_f32(p->b[i * p->n + column]);
    return isnan(sum) ? sum : activate(p->activation, sum);
}

gemm_problem complete_gemm(gemm_problem problem) {
    if (!problem.a) problem.a = random_halves(product(problem.m, problem.k), 1);
    /* Scaled like a trained layer's weights, so that the outputs are near 1. */
    if (!problem.b) problem.b = random_halves(product(problem.k, problem.n), 1 / sqrt((double)problem.k));
    problem.expected = make_reference(product(problem.m, problem.n), exact_element, &problem);
    return problem;
}

contender gemm_contender(const gemm_problem *problem, const char *name, contender_role role) {
    return (contender){.name = name,
                       .role = role,
                       .work = 2 * (double)problem->m * (double)problem->n * (double)problem->k,
                       .expected = problem->expected};
}

typedef struct {
    halfk_gemm_args args;
    const halfk_threadpool *pool;
    halfk_f16 *contiguous_c;
} gemm_call;

static void run_gemm(void *context) {
    const gemm_call *call = context;
    require_ok(halfk_gemm(&call->args, call->pool));
}

static void fetch_c(void *context) {
    const gemm_call *call = context;
    const halfk_gemm_args *args = &call->args;
    for (size_t row = 0; row < args->m; row++)
        memcpy(call->contiguous_c + row * args->n, (const halfk_f16 *)args->c + row * args->ldc,
               args->n * sizeof(halfk_f16));
}

/* A contiguous row-major matrix, copied if need be into another layout or stride. */
static halfk_matrix lay_out(const halfk_f16 *source, size_t rows, size_t columns, halfk_layout layout,
                            size_t stride) {
    halfk_matrix plain = {.data = source};
    if (layout == HALFK_ROW_MAJOR && !stride) return plain;
    if (layout == HALFK_PACKED) {
        void *packed = allocate(halfk_packed_b_size(columns, rows), 1);
        require_ok(halfk_pack_b(columns, rows, plain, packed));
        return (halfk_matrix){.data = packed, .layout = layout};
    }
    bool transposed = layout == HALFK_TRANSPOSED;
    size_t ld = stride ? stride : rows;
    halfk_f16 *copy = allocate(product(transposed ? columns : rows, ld), sizeof *copy);
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            copy[transposed ? j * ld + i : i * ld + j] = source[i * columns + j];
    return (halfk_matrix){.data = copy, .ld = ld, .layout = layout};
}

contender halfk_gemm_contender(const gemm_problem *problem, const char *name, contender_role role,
                               gemm_setup setup) {
    size_t m = problem->m, n = problem->n, k = problem->k, ldc = setup.stride ? setup.stride : n;
    gemm_call *call = allocate(1, sizeof *call);
    call->pool = setup.pool->threads > 1 ? setup.pool : NULL;
    call->args = (halfk_gemm_args){.m = m,
                                   .n = n,
                                   .k = k,
                                   .a = lay_out(problem->a, m, k, HALFK_ROW_MAJOR, setup.stride),
                                   .b = lay_out(problem->b, k, n, setup.layout, setup.stride),
                                   .c = allocate(product(m, ldc), sizeof(halfk_f16)),
                                   .ldc = ldc,
                                   .bias = problem->bias,
                                   .activation = problem->activation,
                                   .precision = setup.precision};
    call->contiguous_c = setup.stride ? allocate(m * n, sizeof(halfk_f16)) : call->args.c;

    contender entrant = gemm_contender(problem, name, role);
    entrant.run = run_gemm;
    entrant.fetch = setup.stride ? fetch_c : NULL;
    entrant.context = call;
    entrant.result = call->contiguous_c;
    return entrant;
}
