/* The instruction set's simd.h, and the helpers that need nothing more. */
#ifndef HALFK_VECTOR_H
#define HALFK_VECTOR_H

#include "selection.h"
#include "simd.h"

/* Loads `count` lanes of F16 or F32, from element `index`, and zeros for the rest. */
INLINE vfloat load_as(halfk_type type, const void *data, size_t index, size_t count) {
    const void *source = element_at(data, type, index);
    if (type == HALFK_F16) return count >= LANES ? load_f16(source) : load_f16_part(source, count);
    return count >= LANES ? load_f32(source) : load_f32_part(source, count);
}

/* The same for a weight, which may also be BF16. */
INLINE vfloat load_weights(halfk_type type, const void *data, size_t index, size_t count) {
    if (type != HALFK_BF16) return load_as(type, data, index, count);
    const void *source = element_at(data, type, index);
    return count >= LANES ? load_bf16(source) : load_bf16_part(source, count);
}

INLINE void store_as(halfk_type type, void *data, size_t index, vfloat x, size_t count) {
    void *destination = output_at(data, type, index);
    if (type == HALFK_F16)
        count >= LANES ? store_f16(destination, x) : store_f16_part(destination, x, count);
    else
        count >= LANES ? store_f32(destination, x) : store_f32_part(destination, x, count);
}

INLINE vfloat rounded_to_half(vfloat x) {
    halfk_f16 halves[LANES];
    store_f16(halves, x);
    return load_f16(halves);
}

/* An operand of a product, of any float type. All precisions but normwise round it to fp16. */
INLINE vfloat load_rounded(halfk_type type, bool rounds, const void *data, size_t index, size_t count) {
    vfloat x = load_weights(type, data, index, count);
    return type != HALFK_F16 && rounds ? rounded_to_half(x) : x;
}

INLINE vushort load_bits(const void *source, size_t count) {
    return count >= 2 * LANES ? (vushort)load_f32(source) : load_bits_part(source, count);
}

INLINE void store_bits(void *destination, vushort x, size_t count) {
    count >= 2 * LANES ? store_f32(destination, (vfloat)x) : store_bits_part(destination, x, count);
}

INLINE vfloat clamp(vfloat x, float low, float high) { return at_most(splat(high), at_least(splat(low), x)); }

/* `mask` is a comparison's result. */
INLINE vfloat where(vint mask, vfloat if_set, vfloat if_clear) {
    vfloat chosen = (vfloat)((mask & (vint)if_set) | (~mask & (vint)if_clear));
    PIN(chosen);
    return chosen;
}

/* The address need not be valid, so it is formed as an integer. */
INLINE void prefetch_to_l1(const void *base, size_t bytes_on) {
    __builtin_prefetch((const void *)((uintptr_t)base + bytes_on), 0, 3); // NOLINT(performance-no-int-to-ptr)
}

INLINE void prefetch_to_l2(const void *base, size_t bytes_on) {
    __builtin_prefetch((const void *)((uintptr_t)base + bytes_on), 0, 2); // NOLINT(performance-no-int-to-ptr)
}

#endif
