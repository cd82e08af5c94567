#include "flaw.h"
#include "operands.h"

#include <stdlib.h>
#include <string.h>

struct pack_problem {
    struct problem base;
    halfk_precision precision;
    size_t n, k;
    halfk_matrix b;
    void *packed;
};

static halfk_status call_halfk(struct problem *problem, const halfk_threadpool *threads) {
    const struct pack_problem *self = (struct pack_problem *)problem;
    (void)threads;
    return self->precision == HALFK_ACCURATE
               ? halfk_pack_b(self->n, self->k, self->b, self->packed)
               : halfk_pack_b_for(self->precision, self->n, self->k, self->b, self->packed);
}

static halfk_status call_mlas(struct problem *problem, const halfk_threadpool *threads) {
    const struct pack_problem *self = (struct pack_problem *)problem;
    (void)threads;
    return self->b.type == HALFK_F32
               ? MlasHalfGemmConvertPackB(self->n, self->k, self->b.data, self->b.ld, self->packed)
               : MlasHalfGemmPackB(self->n, self->k, self->b.data, self->b.ld, self->packed);
}

/* The layout is the library's own, and the products check its values. What remains is that every byte is
 * written: packing over zeros then gives what packing over poison gave. */
static void verify(struct problem *problem) {
    const struct pack_problem *self = (struct pack_problem *)problem;
    size_t bytes = halfk_packed_b_size_for(self->precision, self->n, self->k);
    void *over_zeros = allocate(bytes, 1);
    expect_ok(halfk_pack_b_for(self->precision, self->n, self->k, self->b, over_zeros));
    bool same = memcmp(over_zeros, self->packed, bytes) == 0;
    free(over_zeros);
    expect(same, "the packed bytes depend on what the buffer held");
}

static const char *function_name(halfk_type type, halfk_precision precision, bool through_mlas) {
    if (!through_mlas) return precision == HALFK_ACCURATE ? "halfk_pack_b" : "halfk_pack_b_for";
    return type == HALFK_F32 ? "MlasHalfGemmConvertPackB" : "MlasHalfGemmPackB";
}

struct problem *pack_problem(struct gemm_case spec, bool through_mlas) {
    if (through_mlas && spec.b_type == HALFK_BF16) spec.b_type = HALFK_F32;
    halfk_precision precision = through_mlas ? HALFK_ACCURATE : packing_precision(&spec);
    struct pack_problem *self =
        problem_create(sizeof *self, function_name(spec.b_type, precision, through_mlas), spec.setting);
    struct problem *problem = &self->base;
    problem->call = through_mlas ? call_mlas : call_halfk;
    problem->verify = verify;

    spec.m = 0;
    spec.packed = false;
    if (through_mlas) spec.b_layout = HALFK_ROW_MAJOR;
    struct operands operands = add_operands(problem, spec);
    if (precision != HALFK_NORMWISE) limit_to_halves(operands.stored_b);
    size_t bytes = through_mlas ? MlasHalfGemmPackBSize(spec.n, spec.k, spec.b_type == HALFK_F32)
                                : halfk_packed_b_size_for(precision, spec.n, spec.k);
    self->precision = precision;
    self->n = spec.n;
    self->k = spec.k;
    self->b = operands.b;
    self->packed = add_output(problem, raw_array_of("packed", 1, bytes))->data;

    if (!self->b.data) return problem;
    offer_null(problem, through_mlas ? "PackedB" : "packed", &self->packed);
    offer_overflow(problem, "n", &self->n);
    offer_overflow(problem, "k", &self->k);
    if (through_mlas) {
        offer_null(problem, "B", &self->b.data);
        offer_wrong_strides(problem, "ldb", &self->b.ld, operands.stored_b);
    } else {
        offer_wrong_matrices(problem, b_field_names, &self->b, operands.stored_b);
        offer_int(problem, "b.layout", &self->b.layout, HALFK_PACKED);
        if (precision != HALFK_ACCURATE)
            offer_unknown_enum(problem, "precision", &self->precision, HALFK_NORMWISE);
    }
    return problem;
}
