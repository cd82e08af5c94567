/* The contracts of the conversions and dot products. */
#ifndef HALFK_VECTOR_CONTRACT_H
#define HALFK_VECTOR_CONTRACT_H

#include "selection.h"

struct vector_kernels {
    void (*narrow)(const float *source, halfk_f16 *destination, size_t count);
    void (*widen)(const halfk_f16 *source, float *destination, size_t count);
    float (*dot_f16)(const void *a, const void *b, size_t count);
    float (*dot_f32)(const float *a, const float *b, size_t count);
};

extern const struct vector_kernels BASE_KERNELS(vectors);
extern const struct kernel_choice halfk_vector_choices[];

INLINE const struct vector_kernels *select_vectors(struct target target) {
    return select_kernel(target, halfk_vector_choices);
}

/* A long product of halves is nearly all conversions. A short one gains more from AVX-512's partial loads. */
INLINE const struct vector_kernels *select_for_half_dot(struct target target, size_t count) {
    enum { LONG_PRODUCT = 256 };
    return select_vectors(
        target.tuning->narrow_conversions && count >= LONG_PRODUCT ? with_narrow_vectors(target) : target);
}

#endif
