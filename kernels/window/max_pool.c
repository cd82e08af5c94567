/* Max pooling, with no conversion. */
#include "taps.h"

enum { HALVES = 2 * LANES, MINUS_INFINITY = 0xFC00 };

#if defined(HALF_ARITHMETIC)

typedef vterm running_max;

INLINE running_max no_taps(void) { return (vterm)((vushort){0} + MINUS_INFINITY); }
INLINE running_max with_tap(running_max max, vushort tap) { return larger_terms(max, (vterm)tap); }
INLINE vushort result_of(running_max max) { return (vushort)max; }

#else

/* As signed integers, the halves with no sign bit are in order, with their NaNs on top. Those with one are in
 * reverse order as unsigned integers, and adding NAN_COUNT wraps their NaNs round to the bottom. */
enum { NAN_COUNT = 0x3FF };

typedef struct {
    vshort positive;
    vushort negative;
} running_max;

INLINE running_max no_taps(void) { return (running_max){(vshort){0} - 1, (vushort){0} + 0xFFFF}; }

INLINE running_max with_tap(running_max max, vushort tap) {
    return (running_max){signed_max(max.positive, (vshort)tap), unsigned_min(max.negative, tap + NAN_COUNT)};
}

INLINE vushort result_of(running_max max) {
    vushort negative = max.negative - NAN_COUNT;
    /* Taking NAN_COUNT off again borrows only for a NaN, which is when the top bit turns on. */
    vshort takes_negative = (max.positive | (vshort)(negative & ~max.negative)) >> 15;
    return (vushort)where((vint)takes_negative, (vfloat)negative, (vfloat)max.positive);
}

#endif

INLINE void take_larger(void *results, size_t v, const void *vector, halfk_type type, size_t count) {
    running_max *max = results;
    (void)type;
    max[v] = with_tap(max[v], load_bits(vector, count));
}

INLINE void max_of_slice(const struct pass pass, const struct taps *taps, const struct slice slice) {
    running_max max[WIDE_SLICE];
    UNROLLED (v, slice.vectors) max[v] = no_taps();
    take_taps(take_larger, max, pass, taps, slice);
    UNROLLED (v, slice.vectors)
        store_bits((halfk_f16 *)slice.output + v * slice.output_step, result_of(max[v]), slice.count);
}

static void max_of_block(const struct pool_block *block) {
    pool_block(max_of_slice, HALVES, WIDE_SLICE, (struct pass){HALFK_F16, HALFK_F16, .reads_whole = false},
               block);
}

static void max_of_table(const struct window_table *table, halfk_f16 *output, size_t channels) {
    for (size_t pixel = 0; pixel < table->pixels; pixel++)
        pool_listed_pixel(max_of_slice, HALVES, WIDE_SLICE, table, pixel, output, channels, 1);
}

/* A maximum of halves is a half, so one kernel serves every pass. */
const struct pool_kernels KERNEL(max_pool) = {.lanes = HALVES,
                                              .whole = max_of_block,
                                              .first = max_of_block,
                                              .second = max_of_block,
                                              .partial_type = HALFK_F16,
                                              .table = max_of_table};
