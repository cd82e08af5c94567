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

#endif
