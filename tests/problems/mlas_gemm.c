#include "flaw.h"
#include "operands.h"

struct entry {
    struct operands operands;
    const struct tensor *bias;
    struct processor processor;
};

struct mlas_gemm_problem {
    struct problem base;
    size_t m, n, k, count;
    MLAS_HALF_GEMM_DATA_PARAMS *params;
    struct entry entries[];
};

static void add_entry(struct problem *problem, struct entry *entry, MLAS_HALF_GEMM_DATA_PARAMS *params,
                      struct gemm_case spec) {
    entry->operands = add_operands(problem, spec);
    entry->bias = add_addend(problem, vector_of("Bias", HALFK_F16, spec.n), spec.bias);
    const struct tensor *a = entry->operands.stored_a, *b = entry->operands.stored_b;
    const struct tensor *c = add_output(problem, strided(problem, matrix_of("C", HALFK_F16, spec.m, spec.n)));
    *params = (MLAS_HALF_GEMM_DATA_PARAMS){
        .A = a->data,
        .B = entry->operands.b.data,
        .Bias = entry->bias->data,
        .C = c->data,
        .lda = a->stride,
        .ldb = spec.packed ? 0 : b->stride,
        .ldc = c->stride,
        .OutputProcessor = add_processor(problem, &entry->processor, spec.processor, spec.activation, c),
        .AIsfp32 = spec.a_type == HALFK_F32,
        .BIsfp32 = spec.b_type == HALFK_F32,
        .Precision = spec.precision,
    };
    if (!c->data) return;
    offer_null(problem, "A", &params->A);
    if (b->data) offer_null(problem, "B", &params->B);
    offer_null(problem, "C", &params->C);
    offer_wrong_strides(problem, "lda", &params->lda, a);
    if (!spec.packed) offer_wrong_strides(problem, "ldb", &params->ldb, b);
    offer_wrong_strides(problem, "ldc", &params->ldc, c);
    offer_unknown_enum(problem, "Precision", &params->Precision, HALFK_NORMWISE);
}

static halfk_status call(struct problem *problem, const halfk_threadpool *threads) {
    const struct mlas_gemm_problem *self = (struct mlas_gemm_problem *)problem;
    return MlasHalfGemmBatch(self->m, self->n, self->k, self->count, self->params, threads);
}

static void verify(struct problem *problem) {
    struct mlas_gemm_problem *self = (struct mlas_gemm_problem *)problem;
    size_t outputs = self->m * self->n, step = verifying_step(outputs * self->count, self->k);
    for (struct entry *entry = self->entries; entry < self->entries + self->count; entry++) {
        for (size_t i = 0; i < outputs; i += step) {
            size_t row = i / self->n, column = i % self->n;
            struct sum sum = product_at(problem, &entry->operands, row, column);
            if (may_be_nan(&entry->operands.spec, sum)) continue;
            if (entry->bias->data) add_term(&sum, tensor_get(entry->bias, 0, column));
            expect_processed(&entry->processor, row, column,
                             allowed_sum(problem, sum, entry->operands.spec.precision));
        }
        expect_processor_saw_all(&entry->processor);
    }
}

struct problem *mlas_gemm_problem(struct gemm_case spec, size_t count) {
    struct mlas_gemm_problem *self =
        problem_create(sizeof *self + count * sizeof(struct entry), "MlasHalfGemmBatch", spec.setting);
    struct problem *problem = &self->base;
    problem->takes_pool = true;
    problem->call = call;
    problem->verify = verify;
    problem_describe(problem, "; batch %zu, bias %d, processor %d", count, spec.bias, spec.processor);
    describe_activation(problem, spec.activation);

    self->m = spec.m;
    self->n = spec.n;
    self->k = spec.k;
    self->count = count;
    self->params = add_blank(problem, raw_array_of("DataParams", sizeof *self->params, count))->data;
    if (spec.b_type == HALFK_BF16) spec.b_type = HALFK_F32;
    spec.a_layout = spec.b_layout = HALFK_ROW_MAJOR;
    for (size_t i = 0; i < count; i++) add_entry(problem, &self->entries[i], &self->params[i], spec);

    if (count > 0 && spec.m > 0 && spec.n > 0) {
        offer_null(problem, "DataParams", &self->params);
        offer_overflow(problem, "M", &self->m);
        offer_overflow(problem, "N", &self->n);
    }
    return problem;
}
