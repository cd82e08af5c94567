/* Conversions and dot products. */
#ifndef HALFK_API_VECTOR_H
#define HALFK_API_VECTOR_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Narrowing rounds to nearest even, and widening is exact. Both keep subnormals, infinities and NaN. */
HALFK_API halfk_f16 halfk_to_f16(float x);
HALFK_API float halfk_to_f32(halfk_f16 x);

/* With a NULL pointer and a count above 0, these write nothing and set halfk_last_error(). */
HALFK_API void halfk_convert_f32_to_f16(const float *source, halfk_f16 *destination, size_t count);
HALFK_API void halfk_convert_f16_to_f32(const halfk_f16 *source, float *destination, size_t count);

/* Sums in fp32, with the same bits at any alignment. A count of 0 gives 0. With a NULL pointer and a count
 * above 0, these return NaN and set halfk_last_error(). */
HALFK_API float halfk_dot_f16(const halfk_f16 *a, const halfk_f16 *b, size_t count);
HALFK_API float halfk_dot_f32(const float *a, const float *b, size_t count);

#ifdef __cplusplus
}
#endif
#endif
