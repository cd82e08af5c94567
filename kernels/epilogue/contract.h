/* What turns fp32 sums into an output matrix, in every family. */
#ifndef HALFK_EPILOGUE_CONTRACT_H
#define HALFK_EPILOGUE_CONTRACT_H

#include "selection.h"

/* c = activation(alpha * sum + beta * c + bias + residual). No stride or alpha has a default here. */
struct epilogue {
    void *c;
    const void *bias, *residual; /* or NULL */
    size_t ldc, ldr;
    halfk_type c_type, bias_type, residual_type;
    float alpha, beta;
    halfk_activation activation;
};

/* Writes one tile of c. `sums` starts at the tile's corner. Each row of it is read up to a multiple of
 * SUMS_STEP, or of the kernel set's lanes; the values past the tile have no effect. */
typedef void finish_kernel(const struct epilogue *epilogue, const float *sums, size_t sums_stride,
                           halfk_tile tile);

enum { SUMS_STEP = 32 };

struct epilogue_kernels {
    finish_kernel *finish;
};

finish_kernel BASE_KERNELS(finish); /* other families' kernels call their own set's */
extern const struct epilogue_kernels BASE_KERNELS(epilogue);
extern const struct kernel_choice halfk_epilogue_choices[];

INLINE finish_kernel *select_finish(struct target target) {
    return ((const struct epilogue_kernels *)select_kernel(target, halfk_epilogue_choices))->finish;
}

#endif
