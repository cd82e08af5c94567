/* Fits weights of any range to 16 bits, for normwise precision. They become
 *     weight(i, j) = lift(i) * packed(i, j) * scale(j),
 * where A's column i is multiplied by the lift, and C's column j by the scale. docs/numerics.md has the
 * reasons.
 */
#ifndef HALFK_GEMM_BALANCE_H
#define HALFK_GEMM_BALANCE_H

#include "gemm/contract.h"

/* A matrix of taps * inputs rows and groups * outputs columns, which is not empty. In each group, the rows of
 * one input share a lift. A plain B has one tap and one group, and only it may be transposed. */
struct weights {
    halfk_matrix matrix; /* with its ld set, and not packed */
    size_t taps, inputs, groups, outputs;
};

struct balance {
    struct weights weights;
    const struct weight_kernels *kernels;
    bool is_measured; /* and so the next three are set */
    struct column_sums sums;
    float *norms;   /* of the columns; infinity for one that is zero or not finite */
    int32_t *peaks; /* [group][input] */
    /* The results: what to multiply the weights by, if they are lifted or scaled. */
    bool is_lifted, is_scaled;
    float *row_factors; /* [group][input] */
    float *column_factors;
};

/* The lift or the scale that undoes a factor. A row of zeros gets 0, so that A's values there set no scale.
 */
INLINE float undoing(float factor) { return factor == 0 ? 0 : 1 / factor; }

/* How well weights suit scaled integers, once they are lifted. */
enum evenness {
    EVEN,
    UNEVEN, /* integers would err a few times as much as usual, which leaves no room for Winograd's method */
    PEAKED  /* a few weights make up most of each column */
};

/* The room that a balance needs. It is PTRDIFF_MAX on overflow. */
size_t halfk_balance_bytes(struct weights weights);

/* `room` is aligned to a cache line. */
struct balance halfk_start_balance(struct target target, struct weights weights, void *room);

/* Halves may follow integers. */
enum evenness halfk_balance_for_integers(struct balance *balance);
void halfk_balance_for_halves(struct balance *balance);

/* Refuses a finite weight that would round to infinity in fp16. */
halfk_status halfk_check_half_range(const char *call, const char *name, struct target target,
                                    halfk_matrix matrix, size_t rows, size_t columns);

#endif
