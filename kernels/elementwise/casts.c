/* Casts to and from F32 and I64, in which the other kernels compute. They are plain loops over chunks of a
 * fixed length, which compilers vectorise without the code for a remainder. */
#include "contract.h"
#include "simd/vector.h"

#include <string.h>

enum { CHUNK = 4 * LANES }; /* so that bytes fill a vector */

struct chunks {
    const void *source;
    void *destination;
    size_t count;
};

/* Stores the expression, which is of each source element x. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `from` and `to` are types. */
#define CAST(from, to, expression)                                                                           \
    ROLLED for (size_t chunk = 0; chunk < c.count; chunk++) {                                                \
        const from *source = (const from *)c.source + chunk * CHUNK;                                         \
        to *destination = (to *)c.destination + chunk * CHUNK;                                               \
        INDEPENDENT for (size_t i = 0; i < CHUNK; i++) {                                                     \
            from x = source[i];                                                                              \
            destination[i] = (to)(expression);                                                               \
        }                                                                                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

INLINE float from_bf16_bits(uint16_t x) {
    uint32_t bits = (uint32_t)x << 16;
    float value;
    return memcpy(&value, &bits, sizeof value), value;
}

/* Rounds to nearest even. A NaN is made quiet instead, since its carry could make it a number. */
INLINE uint32_t to_bf16_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return ((bits & INT32_MAX) > 0x7F800000 ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* Limits x to [low, high], with 0 for NaN. */
INLINE float limited_to(float x, float low, float high) {
    float number = __builtin_isnan(x) ? 0 : x, raised = number < low ? low : number;
    return raised > high ? high : raised;
}

/* No float is the largest integer, so the lowest bits are set apart. */
INLINE int32_t saturated_i32(float x) {
    return (int32_t)limited_to(x, -0x1p31f, 0x1.fffffep30f) | (x >= 0x1p31f ? INT32_MAX : 0);
}
INLINE int64_t saturated_i64(float x) {
    return (int64_t)limited_to(x, -0x1p63f, 0x1.fffffep62f) | (x >= 0x1p63f ? INT64_MAX : 0);
}

INLINE void cast_halves(const struct chunks c, const halfk_type from, const halfk_type to) {
    ROLLED for (size_t i = 0; i < c.count * CHUNK; i += LANES)
        store_as(to, c.destination, i, load_as(from, c.source, i, LANES), LANES);
}

/* clang-format off */
INLINE void cast_to_f32(const struct chunks c, halfk_type from) {
    switch (from) {
    case HALFK_F16:  cast_halves(c, HALFK_F16, HALFK_F32); break;
    case HALFK_BF16: CAST(uint16_t, float, from_bf16_bits(x)) break;
    case HALFK_BOOL: CAST(uint8_t, float, x != 0) break;
    case HALFK_I8:   CAST(int8_t, float, x) break;
    case HALFK_U8:   CAST(uint8_t, float, x) break;
    case HALFK_I16:  CAST(int16_t, float, x) break;
    case HALFK_I32:  CAST(int32_t, float, x) break;
    default:         CAST(int64_t, float, x) break;
    }
}

INLINE void cast_from_f32(const struct chunks c, halfk_type to) {
    switch (to) {
    case HALFK_F16:  cast_halves(c, HALFK_F32, HALFK_F16); break;
    case HALFK_BF16: CAST(float, uint16_t, to_bf16_bits(x)) break;
    case HALFK_BOOL: CAST(float, uint8_t, x != 0) break;
    case HALFK_I8:   CAST(float, int8_t, limited_to(x, INT8_MIN, INT8_MAX)) break;
    case HALFK_U8:   CAST(float, uint8_t, limited_to(x, 0, UINT8_MAX)) break;
    case HALFK_I16:  CAST(float, int16_t, limited_to(x, INT16_MIN, INT16_MAX)) break;
    case HALFK_I32:  CAST(float, int32_t, saturated_i32(x)) break;
    default:         CAST(float, int64_t, saturated_i64(x)) break;
    }
}

INLINE void cast_to_i64(const struct chunks c, halfk_type from) {
    switch (from) {
    case HALFK_BOOL: CAST(uint8_t, int64_t, x != 0) break;
    case HALFK_I8:   CAST(int8_t, int64_t, x) break;
    case HALFK_U8:   CAST(uint8_t, int64_t, x) break;
    case HALFK_I16:  CAST(int16_t, int64_t, x) break;
    default:         CAST(int32_t, int64_t, x) break;
    }
}

INLINE void cast_from_i64(const struct chunks c, halfk_type to) {
    switch (to) {
    case HALFK_BOOL: CAST(int64_t, uint8_t, x != 0) break;
    case HALFK_I8:
    case HALFK_U8:   CAST(int64_t, uint8_t, x) break;
    case HALFK_I16:  CAST(int64_t, uint16_t, x) break;
    default:         CAST(int64_t, uint32_t, x) break;
    }
}
/* clang-format on */

NOINLINE void cast_chunks(halfk_type from, const void *source, halfk_type to, void *destination,
                          size_t count) {
    const struct chunks c = {source, destination, count};
    if (to == HALFK_F32)
        cast_to_f32(c, from);
    else if (from == HALFK_F32)
        cast_from_f32(c, to);
    else if (to == HALFK_I64)
        cast_to_i64(c, from);
    else
        cast_from_i64(c, to);
}

/* A long row's last chunk overlaps the one before, and a short row goes through copies. */
static void cast(const struct plane *source, const struct plane *destination, size_t rows, size_t columns) {
    NOTE_RUN(casts);
    if (source->row_stride == (ptrdiff_t)columns && destination->row_stride == (ptrdiff_t)columns) {
        columns *= rows;
        rows = 1;
    }
    halfk_type from = source->type, to = destination->type;
    for (size_t r = 0; r < rows; r++) {
        const char *input = plane_at(source, r, 0);
        char *output = plane_at(destination, r, 0);
        if (columns < CHUNK) {
            int64_t before[CHUNK] = {0}, after[CHUNK];
            memcpy(before, input, columns * size_of_any(from));
            cast_chunks(from, before, to, after, 1);
            memcpy(output, after, columns * size_of_any(to));
            continue;
        }
        cast_chunks(from, input, to, output, columns / CHUNK);
        size_t last = columns - CHUNK;
        if (columns % CHUNK != 0)
            cast_chunks(from, input + last * size_of_any(from), to, output + last * size_of_any(to), 1);
    }
}

const struct cast_kernels KERNEL(casts) = {cast};
