/* Depthwise convolution through a pointer table. A few pixels at a time share each weight's conversion. */
#include "contract.h"
#include "gemm/quick_epilogue.h"
#include "simd/effort.h"

enum { TABLE_PIXELS = PLAIN_LOOPS ? 2 : 6, TABLE_VECTORS = PLAIN_LOOPS ? 1 : REGISTERS >= 32 ? 4 : 2 };

struct convolution {
    const struct epilogue *output; /* with no bias, since the sums start from it */
    bool finishes_quickly;
    const halfk_f16 *filter, *bias;
    size_t channels;
};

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

/* The tile's vectors do not overlap. Either way gives the same bits. */
INLINE void finish_sums(const struct convolution *c, const struct table_tile tile, vfloat *sums) {
    if (c->finishes_quickly && tile.count == LANES) {
        finish_quickly(c->output, sums, tile.pixels, tile.vectors, LANES, tile.pixel, tile.channel);
        return;
    }
    vfloat spilled[TABLE_PIXELS * TABLE_VECTORS];
    UNROLLED (i, tile.pixels * tile.vectors) spilled[i] = sums[i];
    KERNEL(finish)(c->output, (const float *)spilled, tile.vectors * LANES,
                   (halfk_tile){tile.pixel, tile.channel, tile.pixels, tile.vectors * tile.count});
}

INLINE void finish_pixels(const struct convolution *c, const struct table_tile tile, vfloat *sums) {
    if (!tile.overlaps) {
        finish_sums(c, tile, sums);
        return;
    }
    UNROLLED (v, tile.vectors) {
        vfloat column[TABLE_PIXELS];
        UNROLLED (p, tile.pixels) column[p] = sums[p * tile.vectors + v];
        finish_sums(c, (struct table_tile){tile.pixel, tile.pixels, channel_of(c, tile, v), 1, LANES, false},
                    column);
    }
}

INLINE void convolve_tile(const struct convolution *c, const struct window_table *table,
                          const struct table_tile tile) {
    const size_t taps = table->taps;
    vfloat sums[TABLE_PIXELS * TABLE_VECTORS], weights[TABLE_VECTORS];
    UNROLLED (v, tile.vectors) {
        vfloat first = c->bias ? load_as(HALFK_F16, c->bias, channel_of(c, tile, v), tile.count) : splat(0);
        UNROLLED (p, tile.pixels) sums[p * tile.vectors + v] = first;
    }
    ROLLED for (size_t t = 0; t < taps; t++) {
        const halfk_f16 *const *inputs = table->pointers + tile.pixel * taps + t;
        UNROLLED (v, tile.vectors)
            weights[v] = load_as(HALFK_F16, c->filter + t * c->channels, channel_of(c, tile, v), tile.count);
        UNROLLED (p, tile.pixels) {
            const halfk_f16 *input = inputs[p * taps];
            vfloat *row = sums + p * tile.vectors;
            if (__builtin_expect(!input, 0)) continue;
            UNROLLED (v, tile.vectors)
                row[v] = accumulate(row[v], load_as(HALFK_F16, input, channel_of(c, tile, v), tile.count),
                                    weights[v]);
        }
    }
    finish_pixels(c, tile, sums);
}

INLINE void convolve_pixels(const struct convolution *c, const struct window_table *table, size_t pixel,
                            const size_t pixels) {
    const size_t wide = TABLE_VECTORS * LANES;
    size_t next = 0;
    for (; next + wide <= c->channels; next += wide)
        convolve_tile(c, table, (struct table_tile){pixel, pixels, next, TABLE_VECTORS, LANES, false});
    /* A residual may be the output itself, so with one, no channel is done twice. */
    if (c->channels < LANES || c->output->residual) {
        ROLLED for (; next < c->channels; next += LANES) {
            convolve_tile(
                c, table,
                (struct table_tile){pixel, pixels, next, 1, smaller(c->channels - next, LANES), false});
        }
        return;
    }
    UNROLLED_FROM (vectors, 1, TABLE_VECTORS + 1)
        if ((c->channels - next + LANES - 1) / LANES == vectors)
            convolve_tile(c, table, (struct table_tile){pixel, pixels, next, vectors, LANES, true});
}

static void convolve_table(const struct window_table *table, struct epilogue *output) {
    NOTE_RUN(depthwise_table);
    const halfk_f16 *bias = output->bias;
    output->bias = NULL;
    const struct convolution c = {output, !PLAIN_LOOPS && only_adds(output), table->filter, bias,
                                  output->ldc};
    size_t pixel = 0;
    for (; pixel + TABLE_PIXELS <= table->pixels; pixel += TABLE_PIXELS)
        convolve_pixels(&c, table, pixel, TABLE_PIXELS);
    for (; pixel < table->pixels; pixel++) convolve_pixels(&c, table, pixel, 1);
}

const struct depthwise_table_kernels KERNEL(depthwise_table) = {convolve_table};
