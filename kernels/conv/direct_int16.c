/* Direct convolution in int16, with one scale for a whole band. */
#define METHOD direct_int16

#include "contract.h"
#include "pairs.h"

typedef int16_t band_value;
typedef vpairs vsum;

INLINE vsum add_word(vsum sum, vint word, vfloat weights) {
    return add_pair_products(sum, (vpairs)word, (vpairs)weights);
}

/* The product of the two steps might leave fp32's range. */
INLINE vfloat biased(const struct direct_block *block, size_t column, vsum sum, vfloat bias) {
    return multiply_add(__builtin_convertvector((vint)sum, vfloat) * block->band_step,
                        load_f32(block->weight_steps + column), bias);
}

#include "direct.h"

#if defined(__AVXVNNI__)
#define SCALING_SET avx2 /* VNNI adds nothing to it */
#else
#define SCALING_SET HALFK_SET
#endif

const struct direct_kernels KERNEL(METHOD) = {multiply, KERNEL_OF(SCALING_SET, scale_band)};
