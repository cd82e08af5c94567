#include "gemm.h"
#include "harness/cold.h"

#include <math.h>
#include <string.h>

static double exact_element(const void *problem, size_t index) {
    const gemm_problem *p = problem;
    size_t row = index / p->n, column = index % p->n;
    double sum = p->bias ? halfk_to_f32(p->bias[column]) : 0;
    for (size_t i = 0; i < p->k; i++)
        sum += (double)halfk_to_f32(p->a[row * p->k + i]) * halfk_to_f32(p->b[i * p->n + column]);
    return exact_activation(sum, p->activation);
}

gemm_problem complete_gemm(gemm_problem problem) {
    bool is_random = !problem.a && !problem.b;
    if (!problem.a) problem.a = random_halves(product(problem.m, problem.k), 1);
    /* Scaled like a trained layer's weights, so that the outputs are near 1. */
    if (!problem.b) problem.b = random_halves(product(problem.k, problem.n), 1 / sqrt((double)problem.k));
    problem.expected = make_reference(product(problem.m, problem.n), exact_element, &problem);
    if (is_random) problem.expected = allow_for_cancelling(problem.expected, 1);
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
    rotation weights;
} gemm_call;

static void run_gemm(void *context) {
    gemm_call *call = context;
    call->args.b.data = next_copy(&call->weights);
    require_ok(halfk_gemm(&call->args, call->pool));
}

/* A contiguous row-major matrix, copied if need be into another type or layout. */
static halfk_matrix lay_out(const halfk_f16 *halves, size_t rows, size_t columns, halfk_type type,
                            halfk_layout layout) {
    const char *source = type == HALFK_F16 ? (const void *)halves : widen(halves, rows * columns);
    if (layout == HALFK_ROW_MAJOR) return (halfk_matrix){.data = source, .type = type};
    size_t size = type_size(type);
    char *copy = allocate(product(columns, rows), size);
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            memcpy(copy + (j * rows + i) * size, source + (i * columns + j) * size, size);
    return (halfk_matrix){copy, rows, type, layout};
}

static void give_b(gemm_call *call, const gemm_problem *p, gemm_setup setup) {
    halfk_matrix *b = &call->args.b;
    size_t bytes;
    if (setup.layout == HALFK_PACKED) {
        bytes = halfk_packed_b_size_for(setup.precision, p->n, p->k);
        void *packed = allocate(bytes, 1);
        require_ok(halfk_pack_b_for(setup.precision, p->n, p->k,
                                    lay_out(p->b, p->k, p->n, setup.weight_type, HALFK_ROW_MAJOR), packed));
        *b = (halfk_matrix){.data = packed, .layout = HALFK_PACKED};
    } else {
        *b = lay_out(p->b, p->k, p->n, setup.weight_type, setup.layout);
        bytes = p->n * p->k * type_size(b->type);
    }
    call->weights = rotate(b->data, bytes);
}

contender halfk_gemm_contender(const gemm_problem *problem, const char *name, contender_role role,
                               gemm_setup setup) {
    size_t m = problem->m, n = problem->n, k = problem->k;
    const halfk_type type = setup.activation_type;
    gemm_call *call = allocate(1, sizeof *call);
    call->pool = setup.pool->threads > 1 || options.shares ? setup.pool : NULL;
    call->args = (halfk_gemm_args){.m = m,
                                   .n = n,
                                   .k = k,
                                   .a = lay_out(problem->a, m, k, type, HALFK_ROW_MAJOR),
                                   .c = allocate(product(m, n), type_size(type)),
                                   .c_type = type,
                                   .ldc = n,
                                   .bias = problem->bias,
                                   .activation = problem->activation,
                                   .precision = setup.precision};
    give_b(call, problem, setup);

    contender entrant = gemm_contender(problem, name, role);
    entrant.form = halfk_gemm_kernel(&call->args);
    entrant.tolerance = tolerance_of(setup.precision);
    entrant.run = run_gemm;
    entrant.context = call;
    entrant.result_type = type;
    entrant.result = call->args.c;
    return entrant;
}
