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

INLINE void take_tap(running_max *max, const halfk_f16 *tap, const struct slice slice) {
    UNROLLED (v, slice.vectors)
        max[v] = with_tap(max[v], load_bits(tap + slice.channel + v * HALVES, slice.count));
}

INLINE void max_of_slice(const void *output, const struct taps *taps, size_t pixel,
                         const struct slice slice) {
    running_max max[WIDE_SLICE];
    UNROLLED (v, slice.vectors) max[v] = no_taps();
    if (!taps->listed && taps->columns == 3) { /* the usual width, where a loop costs a sixth */
        ROLLED for (size_t r = 0; r < taps->rows; r++) UNROLLED (c, 3)
            take_tap(max, tap_at(taps, r, c), slice);
    } else {
        for (size_t r = 0; r < taps->rows; r++)
            for (size_t c = 0; c < taps->columns; c++)
                if (!is_absent(taps, c)) take_tap(max, tap_at(taps, r, c), slice);
    }
    halfk_f16 *result = output_of(output, pixel, slice.channel);
    UNROLLED (v, slice.vectors) store_bits(result + v * HALVES, result_of(max[v]), slice.count);
}

static void max_of_row(const struct window_layer *shared_layer, const struct window_row *shared_row) {
    const struct window_layer layer = *shared_layer; /* copies, which the stores cannot alias */
    const struct window_row row = *shared_row;
    for (size_t column = row.columns.first; column < row.columns.first + row.columns.count; column++) {
        struct taps taps = taps_in_image(&layer, &row, column);
        for_each_slice(max_of_slice, HALVES, WIDE_SLICE, &layer.output, &taps, row.first_pixel + column,
                       row.channels);
    }
}

static void max_of_table(const struct window_table *table, const struct epilogue *output) {
    for (size_t pixel = 0; pixel < table->pixels; pixel++) {
        struct taps taps = taps_in_table(table, pixel);
        for_each_slice(max_of_slice, HALVES, WIDE_SLICE, output, &taps, pixel,
                       (struct range){0, output->ldc});
    }
}

const struct window_kernels KERNEL(max_pool) = {max_of_row, max_of_table};
