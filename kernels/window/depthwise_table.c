/* Depthwise convolution through a pointer table. A few pixels at a time share each weight's conversion. */
#include "convolution.h"

enum { TABLE_PIXELS = 6, TABLE_VECTORS = REGISTERS >= 32 ? 4 : 2 };

/* Neighbouring pixels by vectors of `count` channels. If `overlaps`, the last vector ends at the last
 * channel. */
struct table_tile {
    size_t pixel, pixels;
    size_t channel, vectors, count;
    bool overlaps;
};

INLINE size_t channel_of(const struct convolution *c, const struct table_tile tile, const size_t v) {
    return tile.overlaps && v + 1 == tile.vectors ? c->channels - LANES : tile.channel + v * LANES;
}

INLINE void finish_tile(const struct convolution *c, const struct table_tile tile, const vterm *sums) {
    if (!tile.overlaps) {
        finish_sums(c, sums, tile.pixels, tile.vectors, tile.pixel, tile.channel, tile.vectors * tile.count);
        return;
    }
    UNROLLED (v, tile.vectors) {
        vterm column[TABLE_PIXELS];
        UNROLLED (p, tile.pixels) column[p] = sums[p * tile.vectors + v];
        finish_sums(c, column, tile.pixels, 1, tile.pixel, channel_of(c, tile, v), LANES);
    }
}

INLINE void convolve_tile(const struct convolution *c, const struct window_table *table,
                          const struct table_tile tile) {
    const size_t taps = table->taps;
    vterm sums[TABLE_PIXELS * TABLE_VECTORS], weights[TABLE_VECTORS];
    UNROLLED (v, tile.vectors) {
        vterm first = first_sum(c, channel_of(c, tile, v), tile.count);
        UNROLLED (p, tile.pixels) sums[p * tile.vectors + v] = first;
    }
    ROLLED for (size_t t = 0; t < taps; t++) {
        const halfk_f16 *const *inputs = table->pointers + tile.pixel * taps + t;
        UNROLLED (v, tile.vectors)
            weights[v] = load_some_terms(c->filter + t * c->channels + channel_of(c, tile, v), tile.count);
        UNROLLED (p, tile.pixels) {
            const halfk_f16 *input = inputs[p * taps];
            vterm *row = sums + p * tile.vectors;
            if (__builtin_expect(!input, 0)) continue;
            UNROLLED (v, tile.vectors)
                row[v] = add_product(row[v], load_some_terms(input + channel_of(c, tile, v), tile.count),
                                     weights[v]);
        }
    }
    finish_tile(c, tile, sums);
}

INLINE void convolve_pixels(const struct convolution *c, const struct window_table *table, size_t pixel,
                            const size_t pixels) {
    const size_t wide = TABLE_VECTORS * LANES;
    size_t next = 0;
    for (; next + wide <= c->channels; next += wide)
        convolve_tile(c, table, (struct table_tile){pixel, pixels, next, TABLE_VECTORS, LANES, false});
    /* A residual may be the output itself, so with one, no channel is done twice. */
    if (c->channels < LANES || c->output->residual) {
        ROLLED for (; next < c->channels; next += LANES) convolve_tile(
            c, table, (struct table_tile){pixel, pixels, next, 1, smaller(c->channels - next, LANES), false});
        return;
    }
    UNROLLED_FROM (vectors, 1, TABLE_VECTORS + 1)
        if ((c->channels - next + LANES - 1) / LANES == vectors)
            convolve_tile(c, table, (struct table_tile){pixel, pixels, next, vectors, LANES, true});
}

static void convolve_table(const struct window_table *table, struct epilogue *output) {
    const struct convolution c = convolution_of(output, table->filter, table->taps);
    size_t pixel = 0;
    for (; pixel + TABLE_PIXELS <= table->pixels; pixel += TABLE_PIXELS)
        convolve_pixels(&c, table, pixel, TABLE_PIXELS);
    for (; pixel < table->pixels; pixel++) convolve_pixels(&c, table, pixel, 1);
}

const struct depthwise_table_kernels KERNEL(depthwise_table) = {convolve_table};
