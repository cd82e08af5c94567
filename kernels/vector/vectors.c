/* Conversions and dot products. */
#include "contract.h"
#include "simd/vector.h"

INLINE void convert(const halfk_type from, const void *source, const halfk_type to, void *destination,
                    size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_as(to, destination, i, load_as(from, source, i, LANES), LANES);
    if (i < count) store_as(to, destination, i, load_as(from, source, i, count - i), count - i);
}

static void narrow(const float *source, halfk_f16 *destination, size_t count) {
    convert(HALFK_F32, source, HALFK_F16, destination, count);
}

static void widen(const halfk_f16 *source, float *destination, size_t count) {
    convert(HALFK_F16, source, HALFK_F32, destination, count);
}

/* Two loads feed each FMA, so four chains hide its latency. */
enum { CHAINS = 4 };

INLINE vfloat add_dot(vfloat sum, const halfk_type type, const void *a, const void *b, size_t i,
                      size_t count) {
    return multiply_add(load_as(type, a, i, count), load_as(type, b, i, count), sum);
}

/* An element's lane and chain follow from its index alone, so alignment cannot change the bits. */
INLINE float dot(const halfk_type type, const void *a, const void *b, size_t count) {
    vfloat sums[CHAINS] = {0};
    size_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES)
        UNROLLED (c, CHAINS) sums[c] = add_dot(sums[c], type, a, b, i + c * LANES, LANES);
    for (; i + LANES <= count; i += LANES) sums[0] = add_dot(sums[0], type, a, b, i, LANES);
    if (i < count) sums[1] = add_dot(sums[1], type, a, b, i, count - i);
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static float dot_f16(const void *a, const void *b, size_t count) {
    NOTE_RUN(vectors);
    return dot(HALFK_F16, a, b, count);
}
static float dot_f32(const float *a, const float *b, size_t count) { return dot(HALFK_F32, a, b, count); }

const struct vector_kernels KERNEL(vectors) = {narrow, widen, dot_f16, dot_f32};
