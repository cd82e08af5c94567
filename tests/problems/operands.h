/* The A and B of a product, and their exact product. */
#ifndef HALFK_TESTS_OPERANDS_H
#define HALFK_TESTS_OPERANDS_H

#include "gemm.h"

struct operands {
    struct gemm_case spec;
    const struct tensor *stored_a, *stored_b;
    halfk_matrix a, b; /* what to pass */
    /* A's rows and B's columns, as the call takes them; made when first needed. */
    const struct tensor *a_rows, *b_columns;
};

struct operands add_operands(struct problem *problem, struct gemm_case spec);

static inline halfk_precision packing_precision(const struct gemm_case *spec) {
    return spec->packed_as_halves ? HALFK_ACCURATE : spec->precision;
}

static inline bool keeps_range_of_b(const struct gemm_case *spec) {
    return (spec->packed ? packing_precision(spec) : spec->precision) == HALFK_NORMWISE;
}

/* Normwise precision may give NaN for an infinite product. */
static inline bool may_be_nan(const struct gemm_case *spec, struct sum product) {
    return spec->precision == HALFK_NORMWISE && isinf(product.value);
}

/* One element of A * B. */
struct sum product_at(struct problem *problem, struct operands *operands, size_t row, size_t column);

/* Wrong values for a matrix argument. `names` are its four fields', in order. */
void offer_wrong_matrices(struct problem *problem, const char *const names[4], halfk_matrix *matrix,
                          const struct tensor *stored);

extern const char *const a_field_names[4], *const b_field_names[4];

#endif
