/* Direct convolution by FMA. */
#define METHOD direct_float

#include "contract.h"
#include "simd/vector.h"

typedef float band_value;
typedef vfloat vsum;

INLINE vsum add_word(vsum sum, vint word, vfloat weights) { return accumulate(sum, (vfloat)word, weights); }

INLINE vfloat biased(const struct direct_block *block, size_t column, vsum sum, vfloat bias) {
    return (void)block, (void)column, sum + bias;
}

#include "direct.h"

const struct direct_kernels KERNEL(METHOD) = {HAS_MASKS ? 1 : LANES, .multiply = multiply};
