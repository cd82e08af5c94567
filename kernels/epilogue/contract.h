/* What turns fp32 sums into an output matrix, in every family. */
#ifndef HALFK_EPILOGUE_CONTRACT_H
#define HALFK_EPILOGUE_CONTRACT_H

#include "selection.h"

/* c = activation(alpha * scale * sum + beta * c + bias + residual) * gate. No stride or alpha has a default
 * here. Only the bias may be BF16. */
struct epilogue {
    void *c;
    const void *bias, *residual; /* or NULL */
    size_t ldc, ldr;
    halfk_type c_type, bias_type, residual_type;
    float alpha, beta;
    halfk_activation activation;
    const void *scales; /* a float for each column, at any address; or NULL */
    const void *gate;   /* or NULL */
    size_t ldg;
    halfk_type gate_type;
};

/* Whether it only scales columns, adds a bias and a residual of c's own type, and activates. */
INLINE bool only_adds(const struct epilogue *e) {
    return e->alpha == 1 && e->beta == 0 && !e->gate && (!e->residual || e->residual_type == e->c_type);
}

/* The epilogue whose first row is this one's `row`. */
INLINE struct epilogue epilogue_from_row(struct epilogue e, size_t row) {
    e.c = output_at(e.c, e.c_type, row * e.ldc);
    if (e.residual) e.residual = element_at(e.residual, e.residual_type, row * e.ldr);
    if (e.gate) e.gate = element_at(e.gate, e.gate_type, row * e.ldg);
    return e;
}

/* Writes one tile of c. `sums` starts at the tile's corner. Each row of it is read up to a multiple of
 * SUMS_STEP, or of the kernel set's lanes; the values past the tile have no effect. */
typedef void finish_kernel(const struct epilogue *epilogue, const float *sums, size_t sums_stride,
                           halfk_tile tile);

enum { SUMS_STEP = 32 };

struct epilogue_kernels {
    finish_kernel *finish;
};

/* The same, for a kernel that calls it often: copying a tile that was just written stalls the CPU. */
typedef void finish_at_kernel(const struct epilogue *epilogue, const float *sums, size_t sums_stride,
                              const halfk_tile *tile);

/* Activates `count` whole vectors, in place. */
typedef void activate_kernel(const halfk_activation *activation, void *vectors, size_t count);

/* Other families' kernels call their own set's. */
finish_kernel BASE_KERNELS(finish);
finish_at_kernel BASE_KERNELS(finish_at);
activate_kernel BASE_KERNELS(activate_vectors);
extern const struct epilogue_kernels BASE_KERNELS(epilogue);
extern const struct kernel_choice halfk_epilogue_choices[];

INLINE finish_kernel *select_finish(struct target target) {
    return ((const struct epilogue_kernels *)select_kernel(target, halfk_epilogue_choices))->finish;
}

#endif
