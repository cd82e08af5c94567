/* Depthwise convolution through a pointer table. A few pixels at a time share each weight's conversion. */
#include "depthwise_pixel.h"

enum { TABLE_PIXELS = 6, TABLE_VECTORS = REGISTERS >= 32 ? 4 : 2 };

/* `taps` are the first pixel's, and the others' follow. */
INLINE void convolve_listed_slice(const void *convolution, const struct taps *taps, size_t pixel,
                                  const struct slice slice) {
    const struct convolution *c = convolution;
    vterm sums[TABLE_PIXELS * TABLE_VECTORS], weights[TABLE_VECTORS];
    UNROLLED (v, slice.vectors) {
        vterm first = first_sum(c, slice.channel + v * LANES, slice.count);
        UNROLLED (p, TABLE_PIXELS) sums[p * slice.vectors + v] = first;
    }
    ROLLED for (size_t t = 0; t < taps->columns; t++) {
        UNROLLED (v, slice.vectors)
            weights[v] = load_some_terms(weights_of(c, taps, 0, t) + slice.channel + v * LANES, slice.count);
        UNROLLED (p, TABLE_PIXELS) {
            const halfk_f16 *input = taps->list[p * taps->columns + t];
            vterm *row = sums + p * slice.vectors;
            if (__builtin_expect(!input, 0)) continue;
            UNROLLED (v, slice.vectors)
                row[v] = add_product(row[v], load_some_terms(input + slice.channel + v * LANES, slice.count),
                                     weights[v]);
        }
    }
    finish_sums(c, sums, TABLE_PIXELS, slice.vectors, pixel, slice.channel, slice.vectors * slice.count);
}

void KERNEL(depthwise_table)(const struct window_table *table, const struct epilogue *epilogue) {
    struct epilogue output = *epilogue;
    const struct convolution c = convolution_of(&output, table->filter, table->taps);
    struct range channels = {0, c.channels};
    size_t pixel = 0;
    for (; pixel + TABLE_PIXELS <= table->pixels; pixel += TABLE_PIXELS) {
        struct taps taps = taps_in_table(table, pixel);
        for_each_slice(convolve_listed_slice, LANES, TABLE_VECTORS, &c, &taps, pixel, channels);
    }
    for (; pixel < table->pixels; pixel++) {
        struct taps taps = taps_in_table(table, pixel);
        for_each_slice(convolve_slice, LANES, WIDE_SLICE, &c, &taps, pixel, channels);
    }
}
